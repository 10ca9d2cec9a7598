"""Which thread holds each element: by a layout, a tiled copy, a distribution or a trace."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.errors import TraceError
from gpusim.layout import AnyLayout
from gpusim.trace.header import Buffer, offsets_of
from gpusim.trace.log import Indices
from gpusim.trace.trace import Trace
from primitives.ck import SpaceFillingCurve
from primitives.ck_tile import TileDistribution
from primitives.cute import TiledCopy
from viz import sources

MOST_ELEMENTS = 1 << 18


@dataclass(eq=False)
class Holders:
    """An entry for each thread and element that it holds."""

    subject: str
    shape: tuple[int, ...]
    warp_size: int
    threads: Indices
    registers: Indices  # the element's place among its thread's
    accesses: Indices  # which of its thread's accesses moves it
    elements: Indices  # flat, in row-major order
    warp: str = "warp"
    register: str = "register"
    verb: str = "hold"

    @property
    def title(self) -> str:
        return f"{'x'.join(map(str, self.shape))}: {self.subject}"

    def owner(self, entry: int) -> str:
        warp, lane = divmod(int(self.threads[entry]), self.warp_size)
        return f"{self.warp} {warp}, lane {lane}, {self.register} {self.registers[entry]}"

    def entries(self, element: Any) -> Indices:
        index = tuple(element) if isinstance(element, tuple | list) else (element,)
        try:
            flat = np.ravel_multi_index(index, self.shape)
        except (TypeError, ValueError):
            raise TraceError(f"a tile of shape {self.shape} has no element {element!r}") from None
        return np.flatnonzero(self.elements == flat)


def _require_small(count: int) -> None:
    if not 0 < count <= MOST_ELEMENTS:
        raise TraceError(f"a picture shows 1 to {MOST_ELEMENTS:,} elements, and this has {count:,}")


def _of_table(
    subject: str, shape: tuple[int, ...], warp_size: int, table: Indices, order: Any
) -> Holders:
    """`table` has the element of each thread and register, and `order` each register's access."""
    threads, registers = np.indices(table.shape).reshape(2, -1)
    return Holders(subject, shape, warp_size, threads, registers, order[registers], table.ravel())


def _static(layout: AnyLayout) -> Indices:
    if not layout.is_static:
        raise TraceError(f"{layout} has a run-time or dynamic part, so it has no one picture")
    _require_small(int(layout.size))
    return offsets_of(layout)


def of_thread_values(
    layout: AnyLayout, shape: tuple[int, ...], warp_size: int, vector: int = 1
) -> Holders:
    """CuTe's (thread, value) layout, into a column-major tile."""
    table = _static(layout)
    if table.ndim != 2 or table.min() < 0 or table.max() >= math.prod(shape):
        raise TraceError(f"{layout} is no (thread, value) layout inside a tile of {shape}")
    flat = np.ravel_multi_index(np.unravel_index(table, shape, order="F"), shape)
    order = np.arange(table.shape[1]) // vector
    return _of_table(f"(thread, value) layout {layout}", shape, warp_size, np.asarray(flat), order)


def of_threads(layout: AnyLayout, warp_size: int) -> Holders:
    """A layout from the element to its thread."""
    threads = _static(layout)
    if threads.min() < 0:
        raise TraceError(f"{layout} gives negative numbers, which are no threads")
    flat = threads.ravel(order="F")
    order = np.argsort(flat, kind="stable")
    ranks = np.arange(len(flat)) - flat[order].searchsorted(flat[order])
    elements = np.arange(len(flat)).reshape(threads.shape).ravel(order="F")[order]
    return Holders(
        f"thread layout {layout}", threads.shape, warp_size, flat[order], ranks, ranks, elements
    )


def of_copy(copy: TiledCopy, side: str, warp_size: int) -> Holders:
    if side not in ("src", "dst"):
        raise TraceError(f"a copy's side is 'src' or 'dst', not {side!r}")
    layout = copy.layout_src_tv if side == "src" else copy.layout_dst_tv
    holders = of_thread_values(layout, copy.tiler, warp_size, int(layout[1][0].size))
    holders.subject = (
        f"the {'source' if side == 'src' else 'destination'} of a tiled copy by {copy.atom}"
    )
    holders.register = "value"
    return holders


def of_distribution(distribution: TileDistribution) -> Holders:
    """The order is that of a tile moved one element at a time."""
    shape, threads = distribution.lengths, distribution.num_threads
    _require_small(threads * distribution.thread_buffer_size)
    ps = (
        divmod(thread, distribution.wave_size)[-len(distribution.ps) :] for thread in range(threads)
    )
    first = np.array([distribution.calculate_index(p) for p in ps])
    places = first[:, None] + np.array(distribution.elements(0))
    table = np.asarray(np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), shape))
    lengths = distribution.ys_lengths
    slots = (
        [np.ravel_multi_index(y, lengths) for y in SpaceFillingCurve(lengths)] if lengths else [0]
    )
    subject = (
        f"tile distribution with H = {distribution.hs_lengthss}, R = {distribution.rs_lengths}"
    )
    holders = _of_table(subject, shape, distribution.wave_size, table, np.argsort(slots))
    holders.warp = "wave"
    return holders


def _touches(trace: Trace, rows: Indices, buffer: Buffer) -> Any:
    """A column for each element moved: its thread, its row of the trace, and its address."""
    parts, size = [np.zeros((3, 0), np.int64)], buffer.dtype.itemsize
    for batch in trace.batches(rows):
        at, lanes = np.nonzero(batch.active & buffer.holds(batch.addresses))
        threads = trace.log.rows["warp"][batch.rows[at]].astype(np.int64) * trace.warp_size + lanes
        for start in range(0, batch.op.size, size):
            parts.append(np.stack([threads, batch.rows[at], batch.addresses[at, lanes] + start]))
        _require_small(max(sum(part.shape[1] for part in parts), 1))
    touches = np.concatenate(parts, axis=1)
    return touches[:, np.lexsort(touches[::-1])]


def of_trace(trace: Trace, tensor: str | None, line: Any, block: Any) -> Holders:
    """What a block reads of a tensor, or else what it writes."""
    block = trace.blocks[0] if block is None else trace.block_index(block)
    rows = trace.select(lambda op: op.space in sources.UNITS, line, block)
    buffers = trace.header.buffers if tensor is None else [trace.buffer(tensor)]
    for buffer, stores in ((buffer, stores) for buffer in buffers for stores in (False, True)):
        own = rows[trace.column("stores")[trace.log.rows["pc"][rows]] == stores]
        threads, steps, addresses = _touches(trace, own, buffer)
        indices = list(map(buffer.index_of, addresses.tolist()))
        inside = np.array([index is not None for index in indices], np.bool_)
        if inside.any():
            break
    else:
        place = sources.describe(tensor=tensor, line=line)
        raise TraceError(f"block {block} touches no element of a tensor{place}")
    threads, steps, shape = threads[inside], steps[inside], buffer.shape or (1,)
    places = np.array([index or (0,) for index in indices if index is not None])
    starts, serial = threads.searchsorted(threads), (np.diff(steps, prepend=-1) != 0).cumsum()
    header, verb = trace.header, "write" if stores else "read"
    return Holders(
        f"what block {block} of {header.kernel} {verb}s of {buffer.name}"
        f" on {header.machine}{sources.describe(line=line)}",
        shape,
        trace.warp_size,
        threads,
        np.arange(len(threads)) - starts,
        serial - serial[starts],
        np.asarray(np.ravel_multi_index(tuple(places.T), shape)),
        register="value",
        verb=verb,
    )
