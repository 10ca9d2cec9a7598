"""A sweep: curves along a numeric parameter, or else its best configurations as bars."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpusim.tools.sweep.result import Row, Sweep, figure_text, plain
from viz.style import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY, Plot, label, new_plot, text

_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
_MARKERS = "osD^vP"
_MOST_BARS = 30
_FEWEST_POINTS = 4  # on a curve
_MOST_TICKS = 16


def _settings(row: Row) -> dict[str, Any]:
    return {name: plain(value) for name, value in row.parameters.items()} | {"machine": row.machine}


def _name(row: Row, shown: Sequence[str]) -> str:
    settings = _settings(row)
    return " ".join(row.machine if n == "machine" else f"{n}={settings[n]}" for n in shown)


def _height(row: Row, by: str) -> float:
    value = row.figures.get(by)
    return float("nan") if value is None else value


def _curves(axes: Axes, series: dict[str, list[Row]], along: str, by: str) -> None:
    """A configuration that did not run leaves a gap."""
    for rows, colour, marker in zip(series.values(), _COLOURS, _MARKERS, strict=False):
        points = sorted((plain(row.parameters[along]), _height(row, by)) for row in rows)
        axes.plot(*zip(*points, strict=True), color=colour, marker=marker, ms=4, clip_on=False)
    xs = sorted({plain(row.parameters[along]) for rows in series.values() for row in rows})
    if xs[0] > 0 and xs[-1] >= 8 * xs[0] and xs[1] - xs[0] < xs[-1] - xs[-2]:
        axes.set_xscale("log", base=2)
        axes.minorticks_off()
    elif isinstance(xs[0], int):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(xs) <= _MOST_TICKS:
        axes.set_xticks(xs, [f"{x:,}" for x in xs])
    axes.set_ylim(0, 1.06 * axes.get_ylim()[1])
    label(axes, along, by.replace("_", " "))


def _bars(axes: Axes, rows: list[Row], names: list[str], colours: list[str], by: str) -> None:
    bars = axes.barh(range(len(rows)), [_height(row, by) for row in rows], 0.66, color=colours)
    figures = [figure_text(by, row.figures[by]) for row in rows]
    axes.bar_label(bars, figures, padding=3, size=8, color=INK)
    axes.set_yticks(range(len(rows)), [text(name, 70) for name in names])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.margins(x=0.12)
    label(axes, by.replace("_", " "), "")


def sweep(result: Sweep) -> Plot:
    """The figure that the sweep is ranked by, for each configuration."""
    best, by, settings = result.best, result.by, list(map(_settings, result.in_order))
    values = {name: {each[name] for each in settings} for name in settings[0]}
    varied = [name for name, seen in values.items() if len(seen) > 1] or list(values)
    figure = f"{figure_text(by, best.figures[by])} {by.replace('_', ' ')}"
    finding = f"The best is {_name(best, varied)}: {figure}"
    counts = Counter(row.status for row in result)
    notes = [f"{result.name}; " + ", ".join(f"{n:,} {status}" for status, n in counts.items())]

    numeric = [name for name in varied if {type(v) for v in values[name]} <= {int, float}]
    along = max(numeric, key=lambda name: len(values[name]), default=None)
    series: dict[str, list[Row]] = {}
    for row in result.in_order:
        series.setdefault(_name(row, [name for name in varied if name != along]), []).append(row)
    if along and len(values[along]) >= _FEWEST_POINTS and len(series) <= len(_COLOURS):
        plot = new_plot(finding, notes, 8.0, 4.0, _legend(list(series)))
        _curves(plot.add_subplot(), series, along, by)
        return plot

    ran = [row for row in result if row.figures.get(by) is not None]
    rows, machines = ran[:_MOST_BARS], list(dict.fromkeys(each["machine"] for each in settings))
    notes += [f"The best {len(rows)} are shown."] * (len(ran) > len(rows))
    colours = [_COLOURS[machines.index(row.machine) % len(_COLOURS)] for row in rows]
    plot = new_plot(finding, notes, 8.0, 0.26 * len(rows) + 0.8, _legend(machines))
    _bars(plot.add_subplot(), rows, [_name(row, varied) for row in rows], colours, by)
    return plot


def _legend(names: list[str]) -> dict[str, dict[str, Any]] | None:
    looks = {text(name, 60): {"color": c} for name, c in zip(names, _COLOURS, strict=False)}
    return looks if 1 < len(names) <= len(_COLOURS) else None
