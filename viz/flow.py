"""Values moving between lanes, through a shuffle and those that carry its result on."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.patches import Rectangle

from gpusim.errors import TraceError
from gpusim.trace.header import DTYPES, LANE_OPS
from gpusim.trace.log import typed
from gpusim.trace.steps import Step
from gpusim.trace.variables import short
from viz import sources
from viz.sources import Source
from viz.style import BLUE, GREY, INK, PAPER, RULE, Plot, count, label, new_plot, write

_MOST_SHUFFLES = 12  # a tree over 64 lanes, and a broadcast back down it
_REACH = 400  # instructions from one shuffle to the next
_BOX = 0.13  # half the height of a lane's box, in rows


@dataclass
class _Link:
    shuffle: Step
    uses: list[Step]  # the arithmetic on its result
    keeps: bool = False  # whether that also takes in the lane's own value


def _chain(first: Step) -> list[_Link]:
    """Follow a shuffle's result through the warp's registers, from shuffle to shuffle."""
    links: list[_Link] = []
    trace = first.trace
    rows = trace.rows(first.block, first.warp)
    step: Step | None = first
    while step and len(links) < _MOST_SHUFFLES:
        links.append(link := _Link(step, []))
        moved, own = set(step.instruction.targets), set(step.instruction.sources[:1]) - {-1}
        own -= moved
        later, step = rows[rows.searchsorted(step.index, "right") :][:_REACH], None
        for each in (Step(trace, row) for row in later.tolist()):
            op = each.instruction
            if op.name in LANE_OPS and op.sources[0] in moved:
                step = each
                break
            uses, has_own = not moved.isdisjoint(op.sources), not own.isdisjoint(op.sources)
            is_value = bool(op.targets) and not op.space and op.name not in LANE_OPS
            if uses and is_value and op.dtype != "bool":
                link.uses.append(each)
                link.keeps |= has_own
            moved = moved.union(op.targets) if uses and is_value else moved.difference(op.targets)
            own = own.union(op.targets) if has_own and is_value else own.difference(op.targets)
    return links


def _with_next(shuffle: Step) -> list[Step]:
    """A 64-bit value moves by two shuffles, of its low word and then its high one."""
    trace = shuffle.trace
    rows = trace.select(lambda op: op.name in LANE_OPS, None, shuffle.block, shuffle.warp)
    return [Step(trace, int(row)) for row in rows[rows.searchsorted(shuffle.index) :][:2]]


def _value_type(link: _Link) -> np.dtype[Any]:
    pair = tuple(each.instruction.targets[0] for each in _with_next(link.shuffle))
    for use in (each.instruction for each in link.uses):
        if DTYPES[use.dtype].itemsize == 8 and pair in set(itertools.pairwise(use.sources)):
            return DTYPES[use.dtype]
    return DTYPES[link.shuffle.instruction.dtype]


def _operand(shuffle: Step, number: int, dtype: np.dtype[Any]) -> Any:
    parts = _with_next(shuffle) if dtype.itemsize == 8 else [shuffle]
    words = [shuffle.trace.log.lines(part.index, number, 1)[0] for part in (parts[0], parts[-1])]
    return typed(np.stack(words), dtype)


def _levels(links: list[_Link]) -> list[Any]:
    """What the lanes hold before each shuffle, and after the last."""
    last, dtype = links[-1], _value_type(links[0])
    levels = [_operand(link.shuffle, 0, dtype) for link in links]
    # The last round is taken to end as the one before it does.
    uses = last.uses[: len(links[-2].uses) if len(links) > 1 else last.keeps]
    uses = [use for use in uses if use.instruction.dtype == dtype.name]
    after = _operand(last.shuffle, last.shuffle.instruction.reads, dtype)
    after = np.where(last.shuffle.mask, levels[-1], after) if uses else after
    for use in uses:
        if use.values is not None:
            after = np.where(use.mask, use.values, after)
    last.keeps &= bool(uses)
    return [*levels, after]


def _edges(link: _Link) -> list[tuple[int, int]]:
    """From which lane, to which."""
    origins = link.shuffle.source_lanes
    assert origins is not None
    active = np.flatnonzero(link.shuffle.mask).tolist()
    moves = [(int(origins[lane]), lane) for lane in active if origins[lane] >= 0]
    return moves + [(lane, lane) for lane in active if link.keeps]


def _feeding(edges: list[list[tuple[int, int]]], lane: int) -> list[set[int]]:
    """At each level, the lanes whose values reach `lane` in the end."""
    levels = [{lane}]
    for each in reversed(edges):
        levels.insert(0, {origin for origin, to in each if to in levels[0]})
    return levels


def _name(step: Step) -> str:
    op = step.instruction
    if op.name != "shuffle":
        return op.name
    amounts = np.unique(step.trace.log.lines(step.index, 1, 1)[0][step.mask])
    mode = "from lane" if op.mode == "index" else op.mode
    if len(amounts) == 1:
        return f"{mode} {amounts[0]}"
    assert step.source_lanes is not None
    lanes, size = np.flatnonzero(step.mask), len(step.mask)
    origins = step.source_lanes[lanes]
    turns, flips = np.unique((origins - lanes) % size), np.unique(origins ^ lanes)
    if origins.min() >= 0 and len(turns) == 1:
        return f"lane + {turns[0]}" if 2 * turns[0] <= size else f"lane - {size - turns[0]}"
    return f"lane ^ {flips[0]}" if origins.min() >= 0 and len(flips) == 1 else "by index"


def _draw(axes: Axes, links: list[_Link], levels: list[Any], feeding: list[set[int]]) -> None:
    width = len(levels[0])
    for row, link in enumerate(links):
        for is_on, color, thickness in ((False, RULE, 0.5), (True, BLUE, 1.0)):
            lines = [
                [(origin, row + _BOX), (to, row + 1 - _BOX)]
                for origin, to in _edges(link)
                if (to in feeding[row + 1]) == is_on
            ]
            axes.add_collection(LineCollection(lines, colors=color, linewidths=thickness))
    masks = [link.shuffle.mask for link in (*links, links[-1])]
    for row, (values, mask) in enumerate(zip(levels, masks, strict=True)):
        lanes = np.flatnonzero(mask).tolist()
        boxes = [Rectangle((lane - 0.47, row - _BOX), 0.94, 2 * _BOX) for lane in lanes]
        colors = [BLUE if lane in feeding[row] else PAPER for lane in lanes]
        axes.add_collection(PatchCollection(boxes, facecolors=colors, linewidths=0, zorder=2))
        for lane in lanes:
            words = short(values[lane], 6).removesuffix(".0")
            size = min(7.0, (27 if width <= 32 else 18) / max(len(words), 1))
            write(axes, lane, row, words, size, "white" if lane in feeding[row] else GREY)
    axes.set(xlim=(-0.7, width - 0.3), ylim=(len(links) + 0.3, -0.3))
    axes.set_xticks(range(0, width, 1 if width <= 32 else 2))
    axes.set_yticks(np.arange(len(links)) + 0.5, [_name(link.shuffle) for link in links])
    label(axes, "lane", "shuffle, in order")
    axes.tick_params(axis="y", length=0, labelcolor=INK)


def lane_flow(
    source: Source | Step,
    line: Any = None,
    block: Any = None,
    warp: int | None = None,
    lane: int | None = None,
) -> Plot:
    """The first shuffle and those that follow from it, with all that feeds one lane marked."""
    if not isinstance(source, Step):
        trace = sources.trace_of(source)
        rows = trace.select(lambda op: op.name in LANE_OPS, line, block, warp)
        if not len(rows):
            place = sources.describe(line=line, block=block, warp=warp)
            raise TraceError(f"the trace has no shuffle{place}")
        source = trace[int(rows[0])]
    if source.source_lanes is None:
        raise TraceError(f"{source} is not a shuffle")
    links = _chain(source)
    levels, edges = _levels(links), list(map(_edges, links))
    lanes = np.flatnonzero(links[-1].shuffle.mask).tolist()
    if lane is not None and lane not in lanes:
        raise TraceError(f"lane {lane!r} takes no part in the last of these shuffles")
    lane = max(lanes, key=lambda n: len(_feeding(edges, n)[0])) if lane is None else lane
    feeding = _feeding(edges, lane)
    origin = f"lane {min(feeding[0])}" if len(feeding[0]) == 1 else count(len(feeding[0]), "lane")
    finding = (
        f"After {count(len(links), 'shuffle')}, lane {lane} holds "
        f"{str(levels[-1][lane]).removesuffix('.0')}, which draws on {origin}"
    )
    legend = {f"feeds lane {lane}": {"facecolor": BLUE}, "does not": {"facecolor": RULE}}
    width = 11.0 if len(levels[0]) <= 32 else 16.0
    notes = sources.notes(source)
    if len(links) == _MOST_SHUFFLES:
        notes.append(f"A picture follows at most {_MOST_SHUFFLES} shuffles.")
    plot = new_plot(finding, notes, width, width / 16 * len(links) + 1.0, legend)
    _draw(plot.add_subplot(), links, levels, feeding)
    return plot
