"""`run.trace`: the recorded blocks of a launch, and the questions that it answers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import TraceError
from gpusim.trace.accesses import Accesses, batches, name_lanes
from gpusim.trace.header import LANE_OPS, Buffer, Header, Op, linear
from gpusim.trace.history import History, Lazy
from gpusim.trace.log import NO_ROWS, Indices, Log, grouped
from gpusim.trace.memory import SharedMemory, local_tensor
from gpusim.trace.steps import Step, ThreadStep
from gpusim.trace.variables import Watches


def host_key(array: NDArray[Any]) -> tuple[Any, ...]:
    """Recognises an array without keeping it alive."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


class Trace(Lazy[Step]):
    """A sequence of warp instructions, in the order in which the simulator ran them.

    Blocks and threads are given as linear indices, or as (x, y, z).
    """

    def __init__(
        self,
        header: Header,
        log: Log,
        times: NDArray[np.void],
        replayer: Callable[[Trace, int], Log] | None,
    ) -> None:
        self.header, self.log, self.times = header, log, times
        self.warp_size, self.blocks = log.width, header.blocks
        self.has_variables = replayer is not None
        self.hosts: dict[tuple[Any, ...], Buffer] = {}  # by `host_key`; not saved
        self.replayer = replayer
        self._cache: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.log.rows)

    def _item(self, index: int) -> Step:
        return Step(self, index)

    def __repr__(self) -> str:
        header, several = self.header, "s" * (len(self.blocks) != 1)
        return (
            f"<Trace of {header.kernel} on {header.machine}: {len(self):,} warp instructions "
            f"of block{several} {name_lanes(self.blocks)}{', cut short' * (not header.complete)}>"
        )

    def _cached(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._cache:
            if len(self._cache) > 256:
                self._cache.clear()
            self._cache[key] = make()
        return self._cache[key]

    def block_index(self, block: Any) -> int:
        """Of a block that was recorded."""
        index = linear(block, self.header.grid, "block")
        if index not in self._by_block and index not in self.blocks:
            raise TraceError(
                f"block {block!r} was not recorded, only {name_lanes(self.blocks)}; "
                f"launch with record=[{block!r}]"
            )
        return index

    @functools.cached_property
    def _by_block(self) -> dict[int, Indices]:
        return grouped(self.log.rows["block"])

    def rows(self, block: int | None = None, warp: int | None = None) -> Indices:
        """The indices of the instructions of a block, a warp of it, or the whole trace."""
        rows = np.arange(len(self)) if block is None else self._by_block.get(block, NO_ROWS)
        return rows if warp is None else rows[self.log.rows["warp"][rows] == warp]

    def where(self, test: Callable[[Op], Any], rows: Indices | None = None) -> Indices:
        """Those of `rows` whose instruction passes a test."""
        rows = self.rows() if rows is None else rows
        passing = np.array([bool(test(op)) for op in self.header.ops])
        return np.asarray(rows[passing[self.log.rows["pc"][rows]]])

    def column(self, name: str) -> Indices:
        """A field of each instruction of the program, by pc."""
        made = self._cached(name, lambda: np.array([getattr(op, name) for op in self.header.ops]))
        return np.asarray(made)

    def thread(self, block: Any, thread: Any) -> History:
        """Everything that one thread did."""
        key = self.block_index(block), linear(thread, self.header.block, "thread")
        history: History = self._cached(("thread", key), lambda: History(self, *key))
        return history

    def replay(self, block: int) -> Log | None:
        """The notes of a block's lines and variables. They are made when first asked for."""
        replayer = self.replayer
        return self._cached(("replay", block), lambda: replayer(self, block)) if replayer else None

    @property
    def replay_faults(self) -> bool:
        """Whether a check failed. A replay then stops at it too."""
        return self.header.executed < len(self) and self[-1].op == "check"

    def watches(self, block: int, warp: int) -> Watches:
        def make() -> Watches:
            log = self.replay(block)
            assert log is not None
            return Watches(self.header, log, np.flatnonzero(log.rows["warp"] == warp))

        watches: Watches = self._cached(("watches", block, warp), make)
        return watches

    def shared_memory(self, block: Any) -> SharedMemory:
        index = self.block_index(block)
        stores = functools.partial(self.where, lambda op: op.stores and op.space == "shared")
        memory: SharedMemory = self._cached(
            ("shared", index), lambda: SharedMemory(self.header, self.log, stores(self.rows(index)))
        )
        return memory

    def local_tensor(self, tensor: str, block: Any, thread: Any, before: int) -> Any:
        """A thread's register tensor that lives in memory, masked where it is unwritten."""
        history, buffer = self.thread(block, thread), self.buffer(tensor)
        if buffer.space != "local":
            raise TraceError(f"{tensor} is in {buffer.space} memory, and not a thread's own")
        stores = self._cached(
            ("local", history.block, history.thread),
            lambda: self.where(lambda op: op.stores and op.space == "local", history.rows),
        )
        stores = stores[: stores.searchsorted(min(before, self.header.executed))]
        return local_tensor(self.header, self.log, stores, buffer, history.thread)

    def buffer(self, tensor: Any) -> Buffer:
        """A tensor, given as its name in the kernel or as the array that the launch got."""
        if isinstance(tensor, str):
            found = [buffer for buffer in self.header.buffers if buffer.name == tensor]
        else:
            key = host_key(np.asarray(tensor))
            found = [self.hosts[key]] if key in self.hosts else []
        if not found:
            given = repr(tensor) if isinstance(tensor, str) else "that array"
            names = ", ".join(dict.fromkeys(buffer.name for buffer in self.header.buffers))
            raise TraceError(f"{given} is not one of the kernel's tensors: {names or 'none'}")
        return found[0]

    def batches(self, rows: Indices) -> Iterator[Accesses]:
        return batches(self.header, self.log, rows)

    def _spans(self, space: str, block: int | None, stores: bool) -> tuple[Indices, ...]:
        """The rows of some accesses, each with its first address and the end of its last."""
        rows = self.select(lambda op: op.space == space and (op.stores or not stores), block=block)
        lowest, highest = np.zeros_like(rows), np.zeros_like(rows)
        for batch in self.batches(rows):
            at = rows.searchsorted(batch.rows)
            lowest[at] = batch.addresses.min(axis=1, where=batch.active, initial=1 << 62)
            highest[at] = batch.addresses.max(axis=1, where=batch.active, initial=0) + batch.op.size
        return rows, lowest, highest

    def touching(
        self, tensor: Any, index: Any, block: Any = None, stores: bool = True
    ) -> list[tuple[int, int]]:
        """The row and lane of each write of an element, or of each access to it, in order."""
        buffer = self.buffer(tensor)
        if buffer.space == "local":
            raise TraceError(f"each thread has its own {buffer.name}; test it with a condition")
        address, size = buffer.address_of(index), buffer.dtype.itemsize
        if block is None and buffer.space == "shared" and len(self.blocks) > 1:
            raise TraceError(f"each block has its own {buffer.name}; say which with block=")
        key = (buffer.space, None if block is None else self.block_index(block), stores)
        rows, lowest, highest = self._cached(("spans", key), lambda: self._spans(*key))
        found: list[tuple[int, int]] = []
        for batch in self.batches(rows[(lowest < address + size) & (address < highest)]):
            at, lanes = np.nonzero(batch.touches(address, size))
            found += zip(batch.rows[at].tolist(), lanes.tolist(), strict=True)
        return sorted(found)

    def last_writer(
        self, tensor: Any, index: Any, block: Any = None, before: int | None = None
    ) -> ThreadStep | None:
        """The last recorded write of an element, or the last before a step's index."""
        writes = self.touching(tensor, index, block)
        writes = [write for write in writes if before is None or write[0] < before]
        return Step(self, writes[-1][0]).of_lane(writes[-1][1]) if writes else None

    def line_of(self, op: Op) -> tuple[str, int]:
        frame = self.header.user_frame(self.header.stacks[op.stack])
        return frame.file, frame.line

    def select(
        self, test: Callable[[Op], Any], line: Any = None, block: Any = None, warp: Any = None
    ) -> Indices:
        """Rows that were executed. `line` is a number, or a file with a number."""

        def passes(op: Op) -> bool:
            return bool(test(op)) and (
                line is None or line in (self.line_of(op), self.line_of(op)[1])
            )

        rows = self.rows(None if block is None else self.block_index(block), warp)
        return self.where(passes, rows[rows < self.header.executed])

    def accesses(self, space: str | None = None, **place: Any) -> list[Step]:
        """The memory instructions, of one `space`, `line`, `block` or `warp` if that is given."""
        rows = self.select(lambda op: op.space and space in (None, op.space), **place)
        return [Step(self, row) for row in rows.tolist()]

    def shuffles(self, **place: Any) -> list[Step]:
        rows = self.select(lambda op: op.name in LANE_OPS, **place)
        return [Step(self, row) for row in rows.tolist()]

    def worst_access(self, space: str, tensor: str | None = None, **place: Any) -> Step | None:
        """The first of the accesses that cost the most beyond their ideal."""
        rows = self.select(lambda op: op.space == space and op.counted, **place)
        buffer, best = None if tensor is None else self.buffer(tensor), (0, 0)
        for batch in self.batches(rows):
            cost, ideal = batch.costs
            scores = ((cost - ideal) * 1024 + cost) * (batch.within(buffer) if buffer else 1)
            best = max(best, (int(scores.max()), -int(batch.rows[scores.argmax()])))
        return Step(self, -best[1]) if best[0] else None

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `gs.load_trace` and `gpusim step` open, with the source text in it."""
        from gpusim.trace.files import save

        save(self, path)

    def to_perfetto(self, path: str | PathLike[str]) -> None:
        """Write JSON for ui.perfetto.dev: a process for each block, and a thread for each warp."""
        from gpusim.trace.perfetto import export

        export(self, path)
