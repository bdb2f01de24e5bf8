"""Every table of the page, by the name in its marker, and what the page says of how each was measured."""

from collections import defaultdict

from .disk_tables import DISK_TABLES
from .leveldb import LEVELDB_TABLES
from .markdown import table
from .micro_tables import MICRO_TABLES
from .readers import READER_TABLES
from .record import Record, Table
from .release import release_table
from .sharing import sharing_table
from .transactions import TRANSACTION_TABLES
from .ycsb_tables import PEERS, YCSB_TABLES


def with_peers(render: Table, record: Record) -> str:
    """The table, and under it the builds and warnings of the sections that it draws on."""
    watched = Record(record.sections)
    parts = [render(watched)]
    for section in sorted(watched.consulted):
        measured = record.sections[section]
        parts += [f"{PEERS[engine]} {build}." for engine, build in measured.get("builds", {}).items()]
        parts += [f"**Warning:** {warning}" for warning in measured.get("warnings", [])]
    return "\n\n".join(dict.fromkeys(parts))


def machines(record: Record) -> str:
    """Each machine, and under it when its sections were measured."""
    runs: defaultdict[str, defaultdict[tuple[str, int], list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, measured in sorted(record.sections.items()):
        runs[measured["machine"]][measured["date"], measured["repeats"]].append(name)
    parts = []
    for machine, sections in runs.items():
        rows = ([date, str(repeats), ", ".join(names)] for (date, repeats), names in sorted(sections.items()))
        parts += [f"{machine}:", table(["Date", "Repeats", "Sections"], rows)]
    return "\n\n".join(parts)


TABLES: dict[str, Table] = {
    "machines": machines,
    "release": release_table,
    "sharing": sharing_table,
    **YCSB_TABLES,
    **MICRO_TABLES,
    **DISK_TABLES,
    **TRANSACTION_TABLES,
    **READER_TABLES,
    **LEVELDB_TABLES,
}
