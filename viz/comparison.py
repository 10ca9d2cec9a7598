"""A run's worst access, and two runs side by side."""

from __future__ import annotations

import textwrap
from contextlib import suppress
from typing import Any

from matplotlib.axes import Axes

from gpusim.errors import TraceError
from gpusim.launch.run import Run
from gpusim.trace.steps import Step
from viz import memory, sources
from viz.sources import UNITS, Source, cost
from viz.style import GREEN, INK, PURPLE, Plot, label, new_plot, text

_INSTRUCTIONS = "warp instructions"
_SIDES = (PURPLE, GREEN)


def _waste(step: Step) -> tuple[int, float]:
    """Of its line over the whole launch, and then of itself."""
    assert step.access is not None
    return sources.waste_of_line(step), step.access.cost / step.access.ideal


def _worst_step(source: Source, **place: Any) -> Step:
    trace, steps = sources.trace_of(source), []
    if place.get("tensor") is not None:
        trace.buffer(place["tensor"])
    if place.get("block") is not None:
        trace.block_index(place["block"])
    for space in UNITS:
        with suppress(TraceError):
            steps.append(sources.access_of(trace, space, **place))
    if not steps:
        raise TraceError(
            f"the trace has no access to global or shared memory{sources.describe(**place)}"
        )
    return max(steps, key=_waste)


def worst(
    source: Source,
    line: Any = None,
    tensor: str | None = None,
    block: Any = None,
    warp: int | None = None,
) -> Plot:
    """`coalescing` or `banks`, whichever shows the access that wastes the most."""
    return memory.plot_access(_worst_step(source, line=line, tensor=tensor, block=block, warp=warp))


def _counterpart(source: Source, step: Step, **place: Any) -> Step | None:
    """The access of another run that is most like `step`."""
    trace, access = sources.trace_of(source), step.access
    assert access is not None
    names = {buffer.name for buffer in trace.header.buffers}
    for like in (
        {"line": step.frame[:2]},
        {"tensor": access.tensor if access.tensor in names else None},
        {},
    ):
        if found := trace.worst_access(access.space, **(place | like)):
            return found
    return None


def _steps(runs: tuple[Source, Source], **place: Any) -> list[Step]:
    if any(isinstance(run, Run) and run.trace is None for run in runs):
        return []
    try:
        steps = [_worst_step(run, **place) for run in runs]
    except TraceError:
        if any(value is not None for value in place.values()):
            raise
        return []
    lead = int(_waste(steps[1]) > _waste(steps[0]))
    steps[1 - lead] = _counterpart(runs[1 - lead], steps[lead], **place) or steps[1 - lead]
    return steps


def _figures(summary: dict[str, Any]) -> dict[str, int]:
    counters = summary["counters"]
    costs = {f"{space} {unit}": cost(counters, space)[0] for space, unit in UNITS.items()}
    return {
        "cycles": summary["cycles"] or 0,
        **costs,
        _INSTRUCTIONS: counters["instructions"],
    }


def _finding(figures: dict[str, list[int]], names: list[str]) -> str:
    differing = {name: pair for name, pair in figures.items() if pair[0] != pair[1]}
    if not differing:
        return f"{names[0]} and {names[1]} cost the same"
    ratios = {name: min(pair) / max(pair) for name, pair in differing.items()}
    ranked = sorted(
        ratios, key=lambda name: (name != "cycles", name == _INSTRUCTIONS, ratios[name])
    )[:2]
    best = int(differing[ranked[0]][1] < differing[ranked[0]][0])
    parts = []
    for name in ranked:
        ours, theirs = differing[name][best], differing[name][1 - best]
        change = f"{abs(ours / theirs - 1):.1%}".replace(".0%", "%") if theirs else f"{ours:,}"
        parts.append(f"{change} {'fewer' if ours < theirs else 'more'} {name}")
    return f"{names[best]} takes {' and '.join(parts)} than {names[1 - best]}"


def _bars(axes: Axes, name: str, pair: list[int]) -> None:
    axes.barh([0, 1], pair, 0.7, color=_SIDES)
    for row, value in enumerate(pair):
        axes.text(value + max(pair) / 30, row, f"{value:,}", va="center", size=8, color=INK)
    axes.set(xlim=(0, 1.5 * max(pair)), ylim=(1.6, -0.6), xticks=[])
    axes.set_yticks([0, 1], ["A", "B"])
    label(axes, name, "")


def compare(
    first: Source,
    second: Source,
    labels: tuple[str, str] | None = None,
    line: Any = None,
    tensor: str | None = None,
    block: Any = None,
    warp: int | None = None,
) -> Plot:
    """The totals of two runs and, if both were recorded, the worst access with its counterpart."""
    summaries = [sources.summary_of(run) for run in (first, second)]
    ours, theirs = map(_figures, summaries)
    figures = {name: [ours[name], theirs[name]] for name in ours if ours[name] or theirs[name]}
    if not (ours["cycles"] and theirs["cycles"]):
        figures.pop("cycles", None)
    steps = _steps((first, second), line=line, tensor=tensor, block=block, warp=warp)
    pictures = list(map(memory.picture, steps))
    names = list(labels or "AB")
    notes = [
        f"{side}: {f'{name}, ' * bool(labels)}{summary['kernel']} on {summary['machine']}"
        for side, name, summary in zip("AB", names, summaries, strict=True)
    ]
    lower = max((each.height + 0.5 for each in pictures), default=0)
    legend = {name: look for each in pictures for name, look in each.legend.items()}
    plot = new_plot(_finding(figures, names), notes, 13.0 if steps else 10.0, 1.0 + lower, legend)
    grid = plot.add_gridspec(1 + bool(steps), height_ratios=[0.6, lower - 1][: 1 + bool(steps)])
    top = grid[0].subgridspec(1, len(figures))
    for column, (name, pair) in enumerate(figures.items()):
        _bars(plot.add_subplot(top[column]), name, pair)
    bottom = grid[-1].subgridspec(1, 2)
    for column, (step, drawn) in enumerate(zip(steps, pictures, strict=True)):
        axes = plot.add_subplot(bottom[column])
        drawn.draw(axes, 5.5)
        rows = max(each.rows for each in pictures)
        axes.set_ylim(rows - 0.5, -0.5)  # one scale, so that the difference shows
        axes.spines["left"].set_bounds(-0.5, drawn.rows - 0.5)
        title = text(f"{'AB'[column]}, line {step.line}. {drawn.finding}", 140)
        axes.set_title(textwrap.fill(title, 70), loc="left", fontsize=9, color=INK)
    return plot
