"""One thread's history: its instructions, and the lines of the source that it went through.

The passes move and drop instructions, so the lines come from a replay of the kernel as it was
written. Accesses, barriers and the trips of loops come in the same order in both, and place each
line among the instructions.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusim.errors import Stack, TraceError, printable
from gpusim.trace.header import Header, is_hoisted
from gpusim.trace.log import Bools, Indices, grouped
from gpusim.trace.steps import AtLine, Step, ThreadStep
from gpusim.trace.variables import Scope

if TYPE_CHECKING:
    from gpusim.trace.trace import Trace


class Lazy[T](Sequence[T]):
    """A sequence whose items are made on demand."""

    def _item(self, index: int) -> T:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        picked = range(len(self))[index]
        return self._item(picked) if isinstance(picked, int) else list(map(self._item, picked))


@dataclass(frozen=True, repr=False)
class Stop(AtLine):
    """A thread about to run a line, or at the end of the kernel."""

    history: History
    number: int

    @property
    def header(self) -> Header:
        return self.history.trace.header

    @property
    def stack(self) -> Stack:
        return self.header.stacks[int(self.history.stops.stacks[self.number])]

    @property
    def is_end(self) -> bool:
        return bool(self.history.stops.ends[self.number])

    @property
    def mask(self) -> Bools:
        """The lanes of its warp that are at this line with it."""
        history = self.history
        return (history.replay or history.trace.log).active(history.stops.rows[self.number])

    def scope(self, depth: int | None = None) -> Scope | None:
        """The variables of the innermost function, or of the call at `depth` (the kernel is 1)."""
        history, stops = self.history, self.history.stops
        if history.replay is None:
            return None
        number = self.number
        if depth is not None and depth < stops.depths[number]:
            there = np.flatnonzero(stops.depths[:number] == depth)
            number = int(there[-1]) if len(there) else number
        row = int(stops.rows[number])
        form = self.header.notes[history.replay.rows["pc"][row]].second
        return Scope(history.trace.watches(history.block, history.warp), form, history.lane, row)

    @property
    def variables(self) -> Any:
        """By name, the thread's variables in the innermost function that the user wrote."""
        return self.scope(self.stack.index(self.frame) + 1) or {}

    def variable(self, name: str) -> Any:
        """A variable in every lane of the warp, from the innermost function that has it."""
        scopes = [self.scope(depth) for depth in range(len(self.stack), 0, -1)]
        if scopes[0] is None:
            raise TraceError("no variables: the kernel is PTX, or traced differently a second time")
        holder = next((scope for scope in scopes if scope and name in scope), scopes[0])
        return holder.across(name)

    def __repr__(self) -> str:
        where = f"block {self.history.block}, thread {self.history.thread}, line {self.line}"
        return printable(f"<{where}: {'the end' if self.is_end else self.source}>")


@dataclass(eq=False)
class Stops(Lazy[Stop]):
    history: History
    rows: Indices  # of the replay; without one, of the instructions
    stacks: Indices
    positions: Indices  # how many of the thread's instructions come before each
    accesses: Indices  # the position of the last access before each in the source, or -1
    ends: Bools

    def __len__(self) -> int:
        return len(self.rows)

    def _item(self, index: int) -> Stop:
        return Stop(self.history, index)

    @cached_property
    def depths(self) -> Indices:
        return np.array(list(map(len, self.history.trace.header.stacks)))[self.stacks]


def _repeats(pcs: Indices) -> Bools:
    """Which instructions end a trip of a loop."""
    return np.append(pcs[1:] <= pcs[:-1], False)[: len(pcs)]


def _between(real: Bools, passed: Indices) -> tuple[Indices, Indices]:
    """The positions after the last of `real` that each line has passed, and of the next."""
    places = np.concatenate([[-1], np.flatnonzero(real), [len(real)] * 2])
    passed = np.minimum(passed, len(places) - 2)
    return places[passed] + 1, places[passed + 1]


class History(Lazy[ThreadStep]):
    """The instructions of one thread, in order. `stops` has its lines."""

    def __init__(self, trace: Trace, block: int, thread: int) -> None:
        self.trace, self.block, self.thread = trace, block, thread
        self.warp, self.lane = divmod(thread, trace.warp_size)
        self.rows = trace.log.with_lane(trace.rows(block, self.warp), self.lane)
        self.pcs = trace.log.rows["pc"][self.rows].astype(np.int64)

    def __len__(self) -> int:
        return len(self.rows)

    def _item(self, index: int) -> ThreadStep:
        return Step(self.trace, int(self.rows[index])).of_lane(self.lane)

    def __repr__(self) -> str:
        return f"<block {self.block}, thread {self.thread}: {len(self):,} instructions>"

    @property
    def replay(self) -> Any:
        return self.trace.replay(self.block)

    @cached_property
    def stacks(self) -> Indices:
        return self.trace.column("stack")[self.pcs]

    @cached_property
    def _accesses(self) -> Indices:
        return np.append(-1, np.flatnonzero(self.trace.column("size")[self.pcs]))

    @cached_property
    def shared_rows(self) -> Indices:
        return self.trace.where(lambda op: op.space == "shared", self.rows)

    def access_before(self, positions: Any) -> Any:
        """The position of the last access before each of these, or -1."""
        return self._accesses[self._accesses.searchsorted(positions) - 1]

    @cached_property
    def stops(self) -> Stops:
        if self.replay is not None:
            return self._replayed_stops()
        positions = np.flatnonzero(
            np.diff(self.stacks, prepend=-1) | np.roll(_repeats(self.pcs), 1)
        )
        accesses, ends = self.access_before(positions), np.zeros(len(positions), np.bool_)
        return Stops(self, self.rows[positions], self.stacks[positions], positions, accesses, ends)

    def _replayed_stops(self) -> Stops:
        header, replay = self.trace.header, self.replay
        rows = replay.with_lane(np.flatnonzero(replay.rows["warp"] == self.warp), self.lane)
        pcs = replay.rows["pc"][rows].astype(np.int64)

        def noted(*kinds: str) -> Bools:
            return np.asarray(np.array([note.kind in kinds for note in header.notes])[pcs])

        lines = np.flatnonzero(noted("line", "end"))
        stacks = np.array([note.first for note in header.notes])[pcs[lines]]
        hoisted = np.array([is_hoisted(op.name, op.space) for op in header.ops])
        ordered = np.array([bool(op.space) or op.name == "barrier" for op in header.ops]) & ~hoisted
        executed = self.rows < header.executed
        loaded, _ = _between(hoisted[self.pcs] & executed, noted("load").cumsum()[lines])
        passed, limit = _between(ordered[self.pcs] & executed, noted("ordered").cumsum()[lines])
        begun, ending = _between(_repeats(self.pcs), noted("trip").cumsum()[lines])
        first = np.maximum(np.maximum(loaded, passed), begun)
        positions = self._own_instructions(stacks, first, np.minimum(limit, ending))

        from_load = self._last_is_load(noted("load"), noted("ordered"), lines)
        accesses = np.where(from_load, loaded - 1, self.access_before(passed))
        # A replay can go on where a fault or the limit stopped the thread.
        reached = (begun <= len(self)) & ((passed <= len(self)) | self.trace.replay_faults)
        ends = noted("end")[lines]
        columns: tuple[Any, ...] = (rows[lines], stacks, positions, accesses, ends)
        return Stops(self, *(column[reached] for column in columns))

    @staticmethod
    def _last_is_load(loads: Bools, others: Bools, lines: Indices) -> Bools:
        order = np.arange(1, len(loads) + 1)
        latest = [np.maximum.accumulate(order * each)[lines] for each in (loads, others)]
        return np.asarray(latest[0] > latest[1])

    def _own_instructions(self, stacks: Indices, first: Indices, last: Indices) -> Indices:
        """Put each line before its first instruction in a range, or else with the next line.

        The trips of an unrolled loop may have one range, and then share its instructions evenly.
        """
        header, positions = self.trace.header, last.copy()
        own: dict[Stack, list[Indices]] = {}
        for stack, places in grouped(self.stacks).items():
            frames = header.stacks[stack]
            for depth in range(len(frames)):
                own.setdefault(frames[: depth + 1], []).append(places)
        for stack, lines in grouped(stacks).items():
            places = np.sort(np.concatenate([*own.get(header.stacks[stack], ()), [1 << 62]]))
            low, high = first[lines], last[lines]
            start, earlier = places.searchsorted(low), low.searchsorted(low)
            share = (np.arange(len(lines)) - earlier) / (low.searchsorted(low, "right") - earlier)
            skipped = share * np.maximum(places.searchsorted(high) - start, 0) + 1e-9
            positions[lines] = np.minimum(places[start + skipped.astype(np.int64)], high)
        undone = int(self.rows.searchsorted(header.executed))
        positions = np.minimum(np.maximum(positions, first), undone)
        return np.minimum.accumulate(positions[::-1])[::-1]

    def stop_before(self, row: int) -> Stop:
        """The last line begun before the warp instruction with this index."""
        if not len(self.stops):
            raise TraceError(f"thread {self.thread} of block {self.block} began no line")
        number = self.stops.positions.searchsorted(self.rows.searchsorted(row), "right") - 1
        return Stop(self, max(int(number), 0))

    def variables_at(self, numbers: Indices, names: Collection[str]) -> list[dict[str, Any]]:
        """For each of these stops, those of `names` that its function has."""
        found: list[dict[str, Any]] = [{} for _ in range(len(numbers))]
        if self.replay is None:
            return found
        header, rows = self.trace.header, self.stops.rows[numbers]
        watches = self.trace.watches(self.block, self.warp)
        for pc, places in grouped(self.replay.rows["pc"][rows]).items():
            scope = header.forms[header.notes[pc].second]
            for name, form in zip(scope.names, scope.parts, strict=True):
                if name in names:
                    values = watches.along(form, self.lane, rows[places])
                    for place, value in zip(places.tolist(), values, strict=True):
                        found[place][name] = value
        return found

    def values(self, name: str) -> list[Any]:
        """The values that a variable took, in order, leaving out repeats."""
        scopes = self.variables_at(np.arange(len(self.stops)), [name])
        taken = (scope[name] for scope in scopes if scope)
        return [next(repeats) for _, repeats in itertools.groupby(taken, repr)]
