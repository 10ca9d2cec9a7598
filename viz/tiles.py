"""Pictures of a tile: who holds each element, and in what order they are moved."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from gpusim.errors import TraceError
from gpusim.layout import Layout, SwizzledLayout
from gpusim.trace.log import Indices
from primitives.ck_tile import TileDistribution
from primitives.cute import TiledCopy
from viz import holders, sources
from viz.holders import Holders
from viz.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    YELLOW,
    Plot,
    count,
    label,
    new_plot,
    write,
)

_HUES = np.array([to_rgb(c) for c in (SKY, ORANGE, GREEN, PURPLE, YELLOW, BLUE, RED, "#999999")])
_CELL = 0.4  # inches, for one with a label
_LABELLED = 24  # the most such rows or columns
_MOST_ARROWS = 600
_DETAIL = (12, 16)
_MOST_CELLS = 1 << 22
_LEFT, _ABOVE, _BELOW = 0.85, 0.3, 0.55  # inches around each panel


class _Grid:
    """The tile in two dimensions, without the rows and columns that nobody holds."""

    def __init__(self, held: Holders, entries: Indices | None = None) -> None:
        entries = np.arange(len(held.elements)) if entries is None else entries
        self.held, self.is_flat = held, len(held.shape) == 1
        span = int(np.ptp(held.elements)) + 1
        self.length = held.shape[-1]
        if self.is_flat:  # wrapped into rows
            self.length = min(span, max(16, 1 << math.isqrt(span).bit_length()))
        self.rows, row = np.unique(held.elements[entries] // self.length, return_inverse=True)
        self.columns, column = np.unique(held.elements[entries] % self.length, return_inverse=True)
        self.shape = (len(self.rows), len(self.columns))
        if math.prod(self.shape) > _MOST_CELLS:
            raise TraceError(
                f"these elements are scattered over {self.shape} cells, too many to draw"
            )
        self.places = np.full((len(held.elements), 2), -1)
        self.places[entries] = np.stack([row, column], axis=1)
        self.first = np.full(self.shape, -1)  # each cell's first entry
        cells, first = np.unique(row * self.shape[1] + column, return_index=True)
        self.first.flat[cells] = entries[first]
        self.copies = np.zeros(self.shape, np.int64)
        np.add.at(self.copies, (row, column), 1)

    def cells(self, values: Indices) -> Indices:
        return np.where(self.first < 0, -1, values[self.first])

    def _row_name(self, row: int) -> str:
        if self.is_flat or len(self.held.shape) == 2:
            return str(row * self.length if self.is_flat else row)
        return ",".join(map(str, np.unravel_index(row, self.held.shape[:-1])))

    def frame(self, axes: Axes, window: tuple[range, range] | None = None) -> None:
        rows, columns = window or map(range, self.shape)
        width, height = axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi
        down = _spaced(rows, height / 0.2)
        across = _spaced(columns, width / (0.15 + 0.08 * len(str(self.columns[-1]))))
        axes.set_yticks(down, [self._row_name(self.rows[row]) for row in down])
        axes.set_xticks(across, [str(self.columns[column]) for column in across])
        axes.set(xlim=(columns[0] - 0.5, columns[-1] + 0.5), ylim=(rows[-1] + 0.5, rows[0] - 0.5))
        label(axes, *(("offset in the row", "row start") if self.is_flat else ("column", "row")))


def _spaced(ticks: range, room: float) -> range:
    """Every one, or every second, fourth and so on, as far as there is room."""
    return ticks[:: 1 << ((len(ticks) - 1) // max(int(room), 1)).bit_length()]


def _borders(axes: Axes, cells: Indices, color: str, width: float) -> None:
    """Between cells that differ."""
    lines = [[(c + 0.5, r - 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(cells))]
    lines += [
        [(c - 0.5, r + 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(cells, axis=0))
    ]
    axes.add_collection(
        LineCollection(lines, colors=color, linewidths=width, capstyle="projecting")
    )


def _outline(axes: Axes, rows: range, columns: range, color: str) -> None:
    corner = (columns[0] - 0.5, rows[0] - 0.5)
    box = Rectangle(corner, len(columns), len(rows), fill=False, edgecolor=color, linewidth=2)
    axes.add_patch(box).set(clip_on=False, zorder=4)


def _tint(hues: Any, strength: Any) -> Any:
    return 1 - (1 - _HUES[hues % len(_HUES)]) * np.asarray(strength)[..., None]


def _overview_size(shape: tuple[int, int]) -> tuple[float, float]:
    scale = min(5.2 / shape[0], 6.0 / shape[1], _CELL)
    return max(shape[1] * scale, 1.6), max(shape[0] * scale, 1.8)


def _panels(
    new: Callable[[float, float], Plot], *sizes: tuple[float, float], right: float = 0.3
) -> tuple[Plot, list[Axes]]:
    """Axes side by side, each of exactly its size in inches."""
    needed = sum(width + _LEFT for width, _ in sizes) + right
    plot = new(max(needed, 7.5), max(height for _, height in sizes) + _ABOVE + _BELOW)
    plot.set_layout_engine("none")
    across, down = plot.get_size_inches()
    left, panels = (across - needed) / 2, []
    for width, height in sizes:
        bottom = plot.ceiling - _ABOVE - height
        box = ((left + _LEFT) / across, bottom / down, width / across, height / down)
        panels.append(plot.add_axes(box))
        left += _LEFT + width
    return plot, panels


def _holders(source: Any, shape: Any, side: str, warp_size: int, **place: Any) -> Holders:
    if warp_size not in (32, 64):
        raise TraceError(f"a warp has 32 or 64 lanes, not {warp_size!r}")
    if isinstance(source, TileDistribution):
        return holders.of_distribution(source)
    if isinstance(source, TiledCopy):
        return holders.of_copy(source, side, warp_size)
    if not isinstance(source, Layout | SwizzledLayout):
        return holders.of_trace(sources.trace_of(source), **place)
    if shape is None:
        return holders.of_threads(source, warp_size)
    return holders.of_thread_values(source, Layout(shape).mode_sizes, warp_size)


def _who_holds(held: Holders, grid: _Grid, element: Any) -> str:
    participle = {"hold": "held", "read": "read", "write": "written"}[held.verb]
    if element is not None:
        owners = [held.owner(entry) for entry in held.entries(element)]
        named = " and by ".join(owners[:2]) or "no thread"
        others = f", and {len(owners) - 2} more" * (len(owners) > 2)
        return f"Element {element} is {participle} by {named}{others}"

    def most(counts: Indices, thing: str) -> str:
        return "up to " * bool(np.ptp(counts)) + count(int(counts.max()), thing)

    each, copies = np.unique(held.threads, return_counts=True)[1], grid.copies[grid.copies > 0]
    several = f"; an element is {participle} {most(copies, 'time')}" * int(copies.max() > 1)
    who = f"Each of {len(each):,} threads" if len(each) > 1 else "One thread"
    return f"{who} {held.verb}s {most(each, 'element')}{several}"


def _thread_colors(held: Holders, threads: Indices) -> tuple[Any, dict[str, dict[str, Any]]]:
    """A hue for each warp, or for each thread of the only one; and the legend."""
    warps = np.unique(threads[threads >= 0] // held.warp_size).tolist()
    if len(warps) == 1:
        return _tint(threads, np.where(threads < 0, 0, 0.6)), {}
    colors = _tint(threads // held.warp_size, np.where(threads < 0, 0, 0.6 - 0.22 * (threads % 2)))
    names = {w: f"{held.warp} {w}" for w in warps}
    if len(warps) > len(_HUES):
        names = {w: f"{held.warp}s {w}, {w + len(_HUES)}, ..." for w in range(len(_HUES))}
    return colors, {name: {"facecolor": _tint(np.int64(w), 0.6)} for w, name in names.items()}


def ownership(
    source: Any,
    element: Any = None,
    *,
    shape: Any = None,
    side: str = "dst",
    warp_size: int = 32,
    tensor: str | None = None,
    line: Any = None,
    block: Any = None,
) -> Plot:
    """Which thread and register holds each element, with `element` marked.

    `source` is a tile distribution; a tiled copy, with its `side`; a (thread, value) layout, with
    the tile's `shape`; a layout from element to thread; or a run, with `tensor`, `line`, `block`.
    """
    held = _holders(source, shape, side, warp_size, tensor=tensor, line=line, block=block)
    grid = _Grid(held)
    finding, threads = _who_holds(held, grid, element), grid.cells(held.threads)
    colors, legend = _thread_colors(held, threads)
    marked = [] if element is None else grid.places[held.entries(element)[:1]].tolist()
    is_small, mark = max(grid.shape) <= _LABELLED, held.register[0]
    rows, columns = window = tuple(
        range(extent) if is_small else range(extent)[min(at // n * n, max(extent - n, 0)) :][:n]
        for at, n, extent in zip((marked or [[0, 0]])[0], _DETAIL, grid.shape, strict=True)
    )
    others = "; + has other holders too" * (int(grid.copies.max()) > 1)
    notes = [held.title, f"T is the thread and {mark} the {held.register}{others}"]
    cell = 0.6 if max(grid.shape) <= 8 else _CELL
    detail = (cell * len(columns), cell * len(rows))
    sizes = [detail] if is_small else [_overview_size(grid.shape), detail]
    plot, panels = _panels(lambda w, h: new_plot(finding, notes, w, h, legend), *sizes)
    for axes in panels:
        axes.imshow(colors, aspect="auto", interpolation="nearest")
        for row, column in marked:
            _outline(axes, range(row, row + 1), range(column, column + 1), RED)
    if not is_small:
        if max(grid.shape) <= 128:
            _borders(panels[0], threads, "white", 0.4)
        _outline(panels[0], rows, columns, INK)
        grid.frame(panels[0])
        panels[0].set_title("the whole", fontsize=9, loc="left")
        panels[1].set_title("the part in the black frame", fontsize=9, loc="left")
    _label_cells(panels[-1], grid, window, mark, 8.5 if cell > _CELL else 6.5)
    return plot


def _label_cells(axes: Axes, grid: _Grid, window: Any, mark: str, size: float) -> None:
    held, (rows, columns) = grid.held, window
    inside = np.full(grid.shape, -1)
    inside[np.ix_(rows, columns)] = grid.first[np.ix_(rows, columns)]
    _borders(axes, inside, "white", 0.5)
    _borders(axes, np.where(inside < 0, -1, held.threads[inside]), GREY, 0.9)
    for row, column in np.argwhere(inside >= 0):
        entry, more = inside[row, column], "+" * int(grid.copies[row, column] > 1)
        write(axes, column, row - 0.18, f"T{held.threads[entry]}{more}", size)
        write(axes, column, row + 0.2, f"{mark}{held.registers[entry]}", size, "#404040")
    grid.frame(axes, window)


def _path(axes: Axes, grid: _Grid, entries: Indices, color: Callable[[int], Any]) -> None:
    """Arrows from each access to the next, and their numbers if they fit."""
    accesses, first = np.unique(grid.held.accesses[entries], return_index=True)
    points = grid.places[entries[first]][:, ::-1]
    if max(grid.shape) > _LABELLED:
        axes.plot(*points.T, color=INK, linewidth=0.6)
        return
    arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 7, "shrinkB": 7, "mutation_scale": 7}
    for start, end in itertools.pairwise(points[:_MOST_ARROWS]):
        look = {"linewidth": 0.8, "alpha": 1 if abs(end - start).max() <= 4 else 0.3}
        axes.annotate("", end, start, arrowprops=arrow | look, zorder=2)
    numbers = dict(zip(map(tuple, points[::-1].tolist()), accesses[::-1] + 1, strict=True))
    for (column, row), number in numbers.items():
        write(axes, column, row, str(number), 7.5)
        axes.texts[-1].set_bbox({"facecolor": color(number), "linewidth": 0, "pad": 1})


def access_order(
    source: Any,
    thread: int | None = None,
    *,
    shape: Any = None,
    side: str = "dst",
    warp_size: int = 32,
    tensor: str | None = None,
    line: Any = None,
    block: Any = None,
) -> Plot:
    """When each element is moved, and the path of one thread. The sources are `ownership`'s."""
    held = _holders(source, shape, side, warp_size, tensor=tensor, line=line, block=block)
    thread = int(held.threads[0]) if thread is None else thread
    entries = np.flatnonzero(held.threads == thread)
    if not len(entries):
        raise TraceError(f"thread {thread!r} moves no element of this tile")
    whole, own, steps = _Grid(held), _Grid(held, entries), int(held.accesses.max()) + 1
    moves = len(np.unique(held.accesses[entries]))
    finding = f"Thread {thread} moves {count(len(entries), 'element')} in "
    finding += f"{moves:,} accesses" if moves > 1 else "one access"
    notes = [held.title]
    detail = (
        _overview_size(own.shape)
        if max(own.shape) > _LABELLED
        else (_CELL * own.shape[1], _CELL * own.shape[0])
    )
    overview = _overview_size(whole.shape)
    sizes = overview, detail, (0.18, overview[1])
    plot, panels = _panels(lambda w, h: new_plot(finding, notes, w, h), *sizes, right=0.8)
    shades = colormaps["viridis"](np.linspace(0.35, 1, min(steps, 256)))[:, :3] * 0.7 + 0.3
    palette, norm = ListedColormap(shades), Normalize(0.5, steps + 0.5)
    for axes, grid, title in (
        (panels[0], whole, "every thread"),
        (panels[1], own, f"thread {thread}"),
    ):
        order = np.where(grid.first < 0, np.nan, grid.cells(held.accesses) + 1)
        image = axes.imshow(order, palette, norm, aspect="auto", interpolation="nearest")
        if max(grid.shape) <= 64:
            _borders(axes, grid.cells(held.threads * steps + held.accesses), "white", 0.8)
        grid.frame(axes)
        axes.set_title(title, fontsize=9, loc="left")
    _path(panels[1], own, entries, lambda number: palette(norm(number)))
    bar = plot.colorbar(image, panels[2], ticks=MaxNLocator(8, integer=True, min_n_ticks=1))
    bar.set_label("the thread's n-th access", fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return plot
