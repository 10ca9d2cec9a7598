"""One warp's access: against sectors and cache lines, or against banks and wavefronts."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

from gpusim.lower.program import ALLOCATION_SHIFT
from gpusim.trace.accesses import Access, name_lanes
from gpusim.trace.steps import Step
from viz import sources
from viz.sources import Source
from viz.style import (
    GREY,
    INK,
    NEEDED,
    ORANGE,
    PAPER,
    RULE,
    WASTED,
    Plot,
    count,
    label,
    new_plot,
    text,
    write,
)

WIDTH = 9.0
_GAP = 0.08  # of a row, above and below its cells
_CELLS = 32  # the most that fit across with their labels
_REPLAYED = NEEDED | {"facecolor": ORANGE}
_IDLE = {"facecolor": PAPER, "edgecolor": "white", "linewidth": 0.6}


@dataclass(frozen=True)
class Picture:
    """An access, ready to be drawn on any axes."""

    finding: str
    rows: int
    legend: dict[str, dict[str, Any]]
    draw: Callable[[Axes, float], None]  # with the size of the labels
    remark: str
    least_row: float = 0.15  # inches

    @property
    def height(self) -> float:
        row = 0.34 if self.rows <= 8 else 0.2 if self.rows <= 32 else 0
        return 0.6 + max(self.rows * max(row, self.least_row), 0.6)


def _cells(
    axes: Axes, cells: list[tuple[Any, Any, Any]], look: dict[str, Any], top: float = _GAP
) -> None:
    """Each is a row, a start and a length."""
    boxes = [Rectangle((x, row - 0.5 + top), n, 1 - top - _GAP) for row, x, n in cells]
    axes.add_collection(PatchCollection(boxes, **look))


def _sharers(lanes: list[int]) -> str:
    return f"{min(lanes)}{'+' * (len(lanes) > 1)}"


def _remark(cells: dict[Any, list[int]]) -> str:
    shared = next((lanes for lanes in cells.values() if len(lanes) > 1), None)
    return f"; {_sharers(shared)} stands for lanes {name_lanes(shared)}" if shared else ""


def _line_name(access: Access, lane: int, start: int) -> str:
    buffer = access.buffer(lane)
    if buffer is None:
        return f"{start % (1 << ALLOCATION_SHIFT):,}"
    return (
        buffer.label(start)
        if buffer.index_of(start)
        else f"{buffer.name} {start - buffer.address:+,} B"
    )


def sectors_of(access: Access) -> Picture:
    memory = access.header.memory
    sector, line = memory.sector_bytes, memory.line_bytes
    owners = {}  # of each byte
    for lane in reversed(access.lanes):
        first = int(access.addresses[lane])
        owners.update(dict.fromkeys(range(first, first + access.size), lane))
    lines = {byte // line: lane for byte, lane in sorted(owners.items())}
    row_of = {number: row for row, number in enumerate(lines)}
    fetched = {byte // sector * sector for byte in owners}
    unit = max(access.size, line // _CELLS)
    is_narrow = unit > access.size  # too thin for its number, which then goes above it
    named: dict[int, list[int]] = {}
    for lane in access.lanes:
        address = int(access.addresses[lane])
        named.setdefault(address - address % unit * is_narrow, []).append(lane)

    def pieces(start: int, length: int) -> list[tuple[int, int, int]]:
        cut = min(length, line - start % line)
        rest = pieces(start + cut, length - cut) if cut < length else []
        return [(row_of[start // line], start % line, cut), *rest]

    def draw(axes: Axes, size: float) -> None:
        top = 0.55 if is_narrow else _GAP
        starts = set(access.addresses[access.active].tolist())
        _cells(axes, [(row, 0, line) for row in row_of.values()], _IDLE, top)
        _cells(axes, [part for start in fetched for part in pieces(start, sector)], WASTED, top)
        _cells(axes, [part for start in starts for part in pieces(start, access.size)], NEEDED, top)
        for start, lanes in named.items():
            row, x, length = pieces(start, unit)[0]
            above, ink = (0.2, INK) if is_narrow else (0, "white")
            write(axes, x + length / 2, row - above, _sharers(lanes), size, ink)
        axes.vlines(range(0, line + 1, sector), -0.5, len(lines) - 0.5, GREY, linewidth=0.7)
        axes.set(xlim=(-0.1, line + 0.1), ylim=(len(lines) - 0.5, -0.5))
        axes.set_xticks(range(0, line + 1, sector))
        names = [
            text(_line_name(access, lane, number * line), 32) for number, lane in lines.items()
        ]
        axes.set_yticks(range(len(lines)), names)
        label(axes, f"byte in the {line}-byte cache line ({sector}-byte sectors)", "cache line")

    moved, what = len(fetched) * sector, f"This {access.kind} of {access.tensor} takes"
    finding = f"{what} {count(access.cost, 'sector')}, the fewest possible"
    if access.cost > access.ideal:
        finding = (
            f"{what} {access.cost} sectors where {access.ideal} would do: "
            f"{1 - len(owners) / moved:.0%} of their bytes go unused"
        )
    legend = {"used, by the lane named": NEEDED, "moved but unused": WASTED, "not moved": _IDLE}
    remark = (
        f"{count(access.size, 'byte')} a lane, {count(len(lines), 'cache line')}{_remark(named)}"
    )
    return Picture(finding, len(lines), legend, draw, remark, 0.26 if is_narrow else 0.15)


def _served(access: Access) -> dict[tuple[int, int, int], list[int]]:
    """The lanes of each stretch of banks: by wavefront, first bank and length."""
    cells: dict[tuple[int, int, int], list[int]] = {}
    wavefronts, banks = access.wavefronts.tolist(), access.banks.tolist()
    for lane in access.lanes:
        words = enumerate(zip(wavefronts[lane], banks[lane], strict=True))
        for _, stretch in itertools.groupby(words, lambda w: (w[1][0], w[1][1] - w[0])):
            (_, (wavefront, bank)), *rest = stretch
            cells.setdefault((wavefront, bank, 1 + len(rest)), []).append(lane)
    return cells


def banks_of(access: Access) -> Picture:
    banks, cells = access.header.shared.banks, _served(access)
    groups = []  # each one's first wavefront, last, and lanes
    for group in np.unique(access.groups[access.active]):
        own = access.wavefronts[(access.groups == group) & access.active]
        groups.append((int(own.min()), int(own.max()), np.flatnonzero(access.groups == group)))
    firsts = {first for first, _, _ in groups}

    def draw(axes: Axes, size: float) -> None:
        _cells(axes, [(row, b - 0.5, 1) for row in range(access.cost) for b in range(banks)], _IDLE)
        for is_first, look, ink in ((True, NEEDED, "white"), (False, _REPLAYED, INK)):
            own = {cell: lanes for cell, lanes in cells.items() if (cell[0] in firsts) == is_first}
            _cells(axes, [(row, bank - 0.5, length) for row, bank, length in own], look)
            for (row, bank, length), lanes in own.items():
                middle = bank + (length - 1) / 2
                write(axes, middle, row, _sharers(lanes), size * min(32 / banks, 1), ink)
        axes.hlines(
            [first - 0.5 for first in firsts if first], -0.5, banks - 0.5, INK, linewidth=0.8
        )
        axes.set(xlim=(-0.5, banks - 0.5), ylim=(access.cost - 0.5, -0.5))
        axes.set_xticks(range(0, banks, 1 if size > 6 and banks <= 32 else 4))
        step = 1 if access.cost <= 16 else 4
        shown = sorted({0, *range(step - 1, access.cost, step)})
        axes.set_yticks(shown, [str(row + 1) for row in shown])
        label(axes, "bank (4 bytes wide)", "wavefront")
        side = axes.secondary_yaxis("right")
        names = [f"lanes {name_lanes(lanes)}" for _, _, lanes in groups]
        side.set_ticks([(first + last) / 2 for first, last, _ in groups], names)
        side.tick_params(labelsize=size + 0.5, length=0, labelcolor=GREY)
        side.spines["right"].set_color(RULE)

    what = f"this {access.kind} of {access.tensor} takes {count(access.cost, 'wavefront')}"
    finding, remark = f"No bank conflict: {what}, the fewest possible", ""
    if conflicts := access.conflicts():
        bank, lanes = conflicts[0]
        finding = f"{access.ways}-way bank conflict: lanes {name_lanes(lanes)} meet in bank {bank}"
        remark = f"{what} where {access.ideal} would do; "
    legend = {"a lane's word, in its group's first wavefront": NEEDED}
    legend |= {"in an extra wavefront": _REPLAYED} if conflicts else {}
    remark += f"{count(access.size, 'byte')} a lane, served in {count(len(groups), 'lane group')}"
    return Picture(finding, access.cost, legend, draw, remark + _remark(cells))


def picture(step: Step) -> Picture:
    assert step.access is not None
    return (banks_of if step.access.space == "shared" else sectors_of)(step.access)


def plot_access(step: Step) -> Plot:
    drawn = picture(step)
    notes = [*sources.notes(step), drawn.remark]
    if step.access and step.access.cost == step.access.ideal and sources.waste_of_line(step):
        notes.append("Other accesses of this line do waste: try another tensor, warp or block.")
    plot = new_plot(drawn.finding, notes, WIDTH, drawn.height, drawn.legend)
    drawn.draw(plot.add_subplot(), 7)
    return plot


def coalescing(
    source: Source | Step,
    line: Any = None,
    tensor: str | None = None,
    block: Any = None,
    warp: int | None = None,
) -> Plot:
    """The lanes of a global access against sectors and cache lines: by default, the worst."""
    place = {"line": line, "tensor": tensor, "block": block, "warp": warp}
    return plot_access(sources.access_of(source, "global", **place))


def banks(
    source: Source | Step,
    line: Any = None,
    tensor: str | None = None,
    block: Any = None,
    warp: int | None = None,
) -> Plot:
    """The lanes of a shared access against banks, by wavefront: by default, the worst."""
    place = {"line": line, "tensor": tensor, "block": block, "warp": warp}
    return plot_access(sources.access_of(source, "shared", **place))
