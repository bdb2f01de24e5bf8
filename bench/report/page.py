"""Rewrites what lies between the page's markers, and leaves its prose alone."""

import re
from pathlib import Path

from .plots import PLOTS, to_svg
from .programs import BenchError
from .record import NotMeasured, Record, replace_file
from .tables import TABLES, with_peers

BLOCK = re.compile(r"^<!-- table (\S+) -->[ \t]*\n(?:(?!<!--).*\n)*<!-- end -->", re.MULTILINE)


def render_block(name: str, record: Record, figures_dir: Path) -> str:
    parts = []
    try:
        parts.append(with_peers(TABLES[name], record))
        if name in PLOTS:
            stem, description, plot = PLOTS[name]
            replace_file(figures_dir / f"{stem}.svg", to_svg(plot, record))
            parts.append(f"![{description}]({figures_dir.name}/{stem}.svg)")
    except NotMeasured as missing:
        parts.append(f"Not measured: run `./dev bench {missing}`.")
    return "\n\n".join([f"<!-- table {name} -->", *parts, "<!-- end -->"])


def rewrite(page: Path, record: Record, figures_dir: Path) -> list[str]:
    """Returns the blocks of figures that changed."""
    text = page.read_text(encoding="utf-8-sig")
    old = {match[1]: match[0] for match in BLOCK.finditer(text)}
    if unmatched := old.keys() ^ TABLES.keys():
        raise BenchError(f"{page}: markers are missing or unknown for: {', '.join(sorted(unmatched))}")
    new = {name: render_block(name, record, figures_dir) for name in old}
    replace_file(page, BLOCK.sub(lambda match: new[match[1]], text))
    return [block for name, block in new.items() if block != old[name] and name != "machines"]
