"""The whole launch's sectors and wavefronts, by source line."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from gpusim.errors import TraceError
from viz import sources
from viz.sources import UNITS, Source, cost
from viz.style import BLUE, INK, NEEDED, WASTED, Plot, label, new_plot, text

_MOST_LINES = 16  # for each space


def _bars(axes: Axes, lines: list[dict[str, Any]], space: str) -> None:
    costs = [cost(line, space) for line in lines]
    rows, most = range(len(lines)), max(actual for actual, _ in costs)
    axes.barh(rows, [actual for actual, _ in costs], 0.62, **WASTED)
    axes.barh(rows, [ideal for _, ideal in costs], 0.62, color=BLUE)
    for row, (actual, ideal) in enumerate(costs):
        axes.text(actual + most / 70, row, f"{ideal / actual:.0%}", va="center", size=8, color=INK)
    axes.set_yticks(rows, [text(f"{line['line']}: {line['text']}", 52) for line in lines])
    axes.set(xlim=(0, 1.12 * most), ylim=(len(lines) - 0.4, -0.6))
    axes.xaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=EngFormatter(sep=""))
    label(axes, f"{UNITS[space]} of {space} memory, and the share that is needed", "line")


def efficiency(source: Source) -> Plot:
    """Each line's cost against its ideal. It needs no trace."""
    summary, wastes = sources.summary_of(source), []
    shown: dict[str, list[dict[str, Any]]] = {}
    for space in UNITS:
        lines = [line for line in summary["lines"] if cost(line, space)[0]]
        dearest = sorted(lines, key=lambda line: -cost(line, space)[0])[:_MOST_LINES]
        shown |= {space: [line for line in lines if line in dearest]} if lines else {}
        for line in lines:
            actual, ideal = cost(line, space)
            wastes.append(
                (actual - ideal, line["line"], f"{ideal / actual:.0%} of its {UNITS[space]}")
            )
    if not wastes:
        raise TraceError(f"{summary['kernel']} made no access to global or shared memory")
    waste, number, share = max(wastes)
    finding = f"Line {number} wastes the most: it needs {share}"
    heights = [0.3 * len(lines) + 0.7 for lines in shown.values()]
    plot = new_plot(
        finding if waste else "No line wastes a sector or a wavefront",
        [f"{summary['kernel']} on {summary['machine']}, the whole launch"],
        9.0,
        sum(heights),
        {"needed": NEEDED, "wasted": WASTED},
    )
    grid = plot.add_gridspec(
        len(shown), height_ratios=[len(lines) + 0.2 for lines in shown.values()]
    )
    for row, (space, lines) in enumerate(shown.items()):
        _bars(plot.add_subplot(grid[row]), lines, space)
    plot.align_ylabels()
    return plot
