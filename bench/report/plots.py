"""SVG plots with no background, in colours that can be read on light and dark pages."""

import io
from collections.abc import Callable
from typing import TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .micro_tables import BUFFERINGS, grid
from .record import Record
from .sections import SKEWS
from .ycsb_tables import PHASES, rates_by_size, rates_by_threads

Plot = Callable[[Record, Axes], None]
X = TypeVar("X", str, float)

INK = "#7d8590"
STYLE = {
    "svg.fonttype": "none", "svg.hashsalt": "pmtree", "font.size": 11, "legend.frameon": False,
    "text.color": INK, "axes.edgecolor": INK, "axes.labelcolor": INK, "xtick.color": INK, "ytick.color": INK,
    "axes.spines.top": False, "axes.spines.right": False, "axes.titlesize": 11, "axes.titlelocation": "left",
    "axes.prop_cycle": matplotlib.cycler(color=["#2f81f7", "#d9730d", "#2da44e", "#bf5af2"]),
}


def headline(record: Record, axes: Axes) -> None:
    for section, keys, phases in (("int", "8-byte keys", ("Load", "get", "get-many", "first-scan", "scan", "A")),
                                  ("string", "string keys", ("Load", "get", "first-scan", "scan"))):
        ratios = [record[section][f"{phase}/pmtree"] / record[section][f"{phase}/lmdb"] for phase in phases]
        bars = axes.barh([f"{PHASES[phase].strip('`')}, {keys}" for phase in phases], ratios)
        axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color=INK, linestyle="--", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set(title="10M keys, one thread, persistent memory emulated on DRAM",
             xlabel="Throughput, times LMDB's (dashed)")


def lines(axes: Axes, series: dict[str, dict[X, float]], x: str, y: str) -> None:
    for (label, points), marker in zip(series.items(), "os^v"):
        axes.plot(list(points), list(points.values()), marker=marker, markersize=4, label=label)
    axes.set(xlabel=x, ylabel=y)
    axes.set_ylim(bottom=0)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def sizes(record: Record, axes: Axes) -> None:
    lines(axes, {PHASES[phase]: {keys: 1e9 / rate for keys, rate in rates_by_size(record, phase).items()}
                 for phase in ("Load", "get", "get-dependent", "scan")}, "Keys", "Nanoseconds per operation")


def threads(record: Record, axes: Axes) -> None:
    lines(axes, {PHASES[phase]: {float(count): rate / 1e6 for count, rate in sorted(rates_by_threads(record, phase).items())}
                 for phase in ("Load", "get", "scan", "A")}, "Threads", "Million operations a second")
    axes.xaxis.get_major_locator().set_params(integer=True)


def skew(record: Record, axes: Axes) -> None:
    lines(axes, {PHASES[phase]: {float(skew): record["skew"][f"{skew}/{phase}/pmtree"] / 1e6 for skew in SKEWS}
                 for phase in "CA"}, "Zipfian constant", "Million operations a second")


def mode(record: Record, axes: Axes) -> None:
    times = grid(record["micro"], "mode")
    lines(axes, {name: {size: time / times["adr"][size] for size, time in row.items()} for name, row in times.items()},
          "Bytes in a value", "Time per overwrite, relative to adr")


def log(record: Record, axes: Axes) -> None:
    series = {}
    for keys, buffering in BUFFERINGS:
        prefix = f"buffer traffic/{keys}/{buffering}/log@"
        points = sorted((int(name.removeprefix(prefix)) / 1e6, size / 2**20)
                        for name, size in record["buffer"].items() if name.startswith(prefix))
        if points:
            series[f"{keys.replace('-', '/')}, {buffering}"] = dict(points)
    lines(axes, series, "Million inserts", "Log in use, MiB")


# By the name of the table that each follows: its file's stem, its description, and how to draw it.
PLOTS: dict[str, tuple[str, str, Plot]] = {
    "string": ("headline", "Throughput relative to LMDB", headline),
    "threads": ("threads", "Throughput by number of threads", threads),
    "sizes": ("sizes", "Time per operation by number of keys", sizes),
    "skew": ("skew", "Throughput by skew", skew),
    "mode": ("modes", "Time per overwrite by mode and value size", mode),
    "buffer": ("log", "Size of the write log over time", log),
}


def to_svg(plot: Plot, record: Record) -> str:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7.5, 3.4), layout="constrained")
        plot(record, figure.subplots())
        svg = io.StringIO()
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    # A reader's browser draws the text, and may lack matplotlib's font.
    return svg.getvalue().replace("'DejaVu Sans'", "'DejaVu Sans', sans-serif")
