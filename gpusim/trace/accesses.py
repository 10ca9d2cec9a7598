"""What recorded memory instructions touched, moved and cost.

`Accesses` is any number of executions of one instruction. Its arrays start with (rows, lanes).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.ir import conversions, ops
from gpusim.ir.types import I64
from gpusim.lower.program import ALLOCATION_SHIFT
from gpusim.trace.header import DTYPES, Buffer, Header, Op
from gpusim.trace.log import Bools, Indices, Log, grouped, typed

_GUARD, _DATA = 2, 3
_BATCH = 1 << 12
_MOST_NAMED = 8  # runs of lanes
BANK_BYTES = 4


def _distinct(numbers: Indices) -> Indices:
    """For each row, how many different ones are not negative."""
    ordered = np.sort(numbers.reshape(len(numbers), -1))
    counts: Indices = (np.diff(ordered, prepend=-1) > 0).sum(axis=1)
    return counts


@dataclass(eq=False)
class Accesses:
    header: Header
    log: Log
    op: Op
    rows: Indices

    @cached_property
    def active(self) -> Bools:
        """The lanes that give an address."""
        active: Bools = self.log.active(self.rows) & (self._lines(_GUARD, 1)[:, 0] != 0)
        if self.op.name.endswith("matrix"):
            active[:, 8 * (self.op.writes or self.op.reads - _DATA) :] = False
        return active

    @cached_property
    def addresses(self) -> Indices:
        words, op = self._lines(0, 2), self.op
        if op.space != "global":
            words[:, 0] += np.uint32(op.offset % (1 << 32))
        return np.asarray(typed(words, I64) + (op.offset if op.space == "global" else 0))

    def _lines(self, first: int, count: int) -> NDArray[np.uint32]:
        return self.log.lines(self.rows, first, count)

    def data(self) -> NDArray[np.uint8]:
        """The bytes at each lane's address once it has had its turn."""
        op = self.op
        if op.name == "atomic" and op.stores:
            return self._updated()[..., None].view(np.uint8)
        words = self._lines(*((_DATA, op.reads - _DATA) if op.stores else (op.reads, op.writes)))
        if not op.name.endswith("matrix"):
            return np.ascontiguousarray(words.swapaxes(1, 2)).view(np.uint8)[..., : op.size]
        matrices = words.view(np.uint16).reshape(len(words), -1, 8, 8)
        matrices = matrices.swapaxes(2, 3) if op.mode == "transposed" else matrices
        data = np.zeros((len(words), self.log.width, 8), np.uint16)
        data[:, : 8 * matrices.shape[1]] = matrices.reshape(len(words), -1, 8)
        return data.view(np.uint8)

    def _updated(self) -> NDArray[Any]:
        op, dtype = self.op, DTYPES[self.op.dtype]
        bits, count = np.dtype(f"u{op.size}"), -(-op.size // 4)
        operand = typed(self._lines(_DATA, count), bits)
        if op.mode in ("exchange", "store"):
            return operand
        old = typed(self._lines(op.reads, count), bits)
        if op.mode == "cas":
            return np.where(old == typed(self._lines(_DATA + count, count), bits), operand, old)
        operands = [each.view(conversions.carrier(dtype)) for each in (old, operand)]
        with np.errstate(all="ignore"):
            return np.asarray(ops.evaluate(op.mode, (dtype,) * 3, operands)).view(bits)

    def touches(self, address: int, size: int) -> Bools:
        start = self.addresses
        return self.active & (start < address + size) & (address < start + self.op.size)

    def within(self, buffer: Buffer) -> Bools:
        """The rows that touch a tensor."""
        return np.asarray((self.active & buffer.holds(self.addresses)).any(axis=1))

    @cached_property
    def costs(self) -> tuple[Indices, Indices]:
        """Each row's sectors or wavefronts, and the fewest that it could take."""
        if self.op.space == "shared":
            turns = self.group_turns
            return turns.sum(axis=1), np.count_nonzero(turns, axis=1)
        memory = self.header.memory
        unit = memory.alignment(self.op.size)
        pieces = self.addresses[..., None] + np.arange(0, self.op.size, unit)
        pieces[~self.active] = -1
        ideal = -(-_distinct(pieces) * unit // memory.sector_bytes)
        return _distinct(pieces // memory.sector_bytes), ideal

    @cached_property
    def groups(self) -> Indices:
        """In shared memory: the group in which each lane is served."""
        shared, lanes = self.header.shared, np.arange(self.log.width)
        side = "load" if self.op.name == "load" else "store"

        def numbered(groups: tuple[tuple[int, ...], ...]) -> Indices:
            numbers = np.zeros(len(lanes), np.int64)
            for number, group in enumerate(groups):
                numbers[list(group)] = number
            return numbers

        groups = np.tile(numbered(shared.lane_groups(side, self.op.size)), (len(self.rows), 1))
        if paired := shared.paired_lane_groups(side, self.op.size):
            for partners in (lanes ^ 1, lanes ^ 2):
                differ = self.addresses != self.addresses[:, partners]
                differ &= self.active & self.active[:, partners]
                groups[~differ.any(axis=1)] = numbered(paired)
        return groups

    @cached_property
    def words(self) -> Indices:
        """In shared memory: the words of each lane, along a third axis."""
        first = (self.addresses & 0xFFFFFFFF) // BANK_BYTES
        return first[..., None] + np.arange(-(-self.op.size // BANK_BYTES))

    @cached_property
    def turns(self) -> Indices:
        """For each of `words`, how many others its bank serves first in its group; or -1."""
        banks, words = self.header.shared.banks, self.words
        keys = (self.groups[..., None] * banks + words % banks) << 40 | words << 8
        if self.op.name == "atomic" and self.op.stores:  # lanes on one word take turns
            keys |= np.arange(self.log.width)[:, None]
        keys[~self.active] = -1
        keys = keys.reshape(len(keys), -1)
        order = np.argsort(keys, axis=1)
        ordered = np.take_along_axis(keys, order, axis=1)
        seen = (np.diff(ordered, prepend=-2) != 0).cumsum(axis=1)
        opens_bank = np.diff(ordered >> 40, prepend=-2) != 0
        turns = np.empty_like(keys)
        np.put_along_axis(turns, order, seen - np.maximum.accumulate(seen * opens_bank, 1), 1)
        return np.where(keys < 0, -1, turns).reshape(words.shape)

    @cached_property
    def group_turns(self) -> Indices:
        """The wavefronts of each row's groups."""
        deepest = self.turns.max(axis=2) + 1
        each = [(deepest * (self.groups == g)).max(axis=1) for g in range(self.groups.max() + 1)]
        return np.stack(each, axis=1)


def batches(header: Header, log: Log, rows: Indices) -> Iterator[Accesses]:
    """Memory instructions, gathered by pc into pieces of a bounded size."""
    for pc, positions in grouped(log.rows["pc"][rows]).items():
        for start in range(0, len(positions), _BATCH):
            yield Accesses(header, log, header.ops[pc], rows[positions[start : start + _BATCH]])


def buffer_at(header: Header, address: int) -> Buffer | None:
    return next((buffer for buffer in header.buffers if buffer.holds(address)), None)


def name_lanes(lanes: Any) -> str:
    """Lanes in few words: "0-7", "0, 4, ..., 28", or a list."""
    lanes = sorted(set(map(int, lanes)))
    steps = set(np.diff(lanes).tolist())
    if len(lanes) > 4 and len(steps) == 1 and steps != {1}:
        return f"{lanes[0]}, {lanes[1]}, ..., {lanes[-1]}"
    runs = np.split(np.array(lanes), np.flatnonzero(np.diff(lanes) != 1) + 1) if lanes else []
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return ", ".join(parts[:_MOST_NAMED] + ["..."] * (len(parts) > _MOST_NAMED))


class Access:
    """One warp's memory instruction. Its arrays have an entry for each lane."""

    def __init__(self, one: Accesses) -> None:
        self._one, self.header = one, one.header
        self.space, self.kind, self.size = one.op.space, one.op.kind, one.op.size
        self.active, self.addresses = one.active[0], one.addresses[0]
        self.lanes: list[int] = np.flatnonzero(self.active).tolist()
        self.unit = "wavefront" if self.space == "shared" else "sector"

    @property
    def cost(self) -> int:
        """Sectors in global memory, and wavefronts in shared memory."""
        return int(self._one.costs[0][0])

    @property
    def ideal(self) -> int:
        return int(self._one.costs[1][0])

    def buffer(self, lane: int | None = None) -> Buffer | None:
        """The tensor that a lane touches, by default the first active one."""
        lanes = self.lanes if lane is None else [lane] * bool(self.active[lane])
        return buffer_at(self.header, int(self.addresses[lanes[0]])) if lanes else None

    @property
    def tensor(self) -> str:
        buffer = self.buffer()
        return buffer.name if buffer else f"{self.space} memory"

    def label(self, lane: int) -> str:
        """The first element that a lane touches, as the kernel would write it."""
        buffer, address = self.buffer(lane), int(self.addresses[lane])
        offset = address % (1 << ALLOCATION_SHIFT)
        return buffer.label(address) if buffer else f"byte {offset:,} of {self.space} memory"

    @cached_property
    def values(self) -> NDArray[Any]:
        """What was loaded or stored, in the tensor's type: (lanes, elements)."""
        buffer = self.buffer()
        fits = buffer and self.size % buffer.dtype.itemsize == 0
        dtype = buffer.dtype if buffer and fits else np.dtype(f"u{min(self.size, 4)}")
        values: NDArray[Any] = np.ascontiguousarray(self._one.data()[0]).view(dtype)
        return values

    def value_at(self, lane: int, buffer: Buffer, address: int) -> Any:
        """An element among a lane's bytes. None if they hold only a part of it."""
        start, size = address - int(self.addresses[lane]), buffer.dtype.itemsize
        data = self._one.data()[0, lane, start : start + size]
        return data.copy().view(buffer.dtype)[0] if start >= 0 and len(data) == size else None

    @property
    def groups(self) -> Indices:
        return np.asarray(self._one.groups[0])

    @property
    def words(self) -> Indices:
        """In shared memory: (lanes, words)."""
        return np.asarray(self._one.words[0])

    @property
    def banks(self) -> Indices:
        return self.words % self.header.shared.banks

    @property
    def turns(self) -> Indices:
        return np.asarray(self._one.turns[0])

    @property
    def wavefronts(self) -> Indices:
        """The wavefront that serves each of `words`, or -1."""
        lengths = self._one.group_turns[0]
        first = (lengths.cumsum() - lengths)[self.groups]
        return np.where(self.turns < 0, -1, self.turns + first[:, None])

    @property
    def ways(self) -> int:
        """The distinct words of the fullest bank in any group: 1 if there is no conflict."""
        return int(self.turns.max()) + 1

    def conflicts(self) -> list[tuple[int, list[int]]]:
        """Each bank that takes several turns in a group, with its lanes there; fullest first."""
        found, banks, turns = [], self.banks, self.turns
        late = np.argwhere(turns > 0)
        for group, bank in sorted({(self.groups[at[0]], banks[tuple(at)]) for at in late}):
            there = (banks == bank) & (turns >= 0) & (self.groups == group)[:, None]
            found.append((-turns[there].max(), int(bank), np.flatnonzero(there.any(1)).tolist()))
        return [(bank, lanes) for _, bank, lanes in sorted(found, key=lambda each: each[0])]

    @property
    def verdict(self) -> str:
        """Its cost, in words."""
        if self.space == "local" or not self.lanes:
            return "local memory" if self.lanes else "no lane is enabled"
        text = f"{self.cost} {self.unit}{'s' * (self.cost != 1)}"
        if self.cost == self.ideal:
            return f"{text}, the fewest possible"
        text += f" where {self.ideal} would do"
        if self.space == "shared":
            bank, lanes = self.conflicts()[0]
            text += f"; lanes {name_lanes(lanes)} meet in bank {bank}"
        return text

    def __str__(self) -> str:
        return f"{self.size}-byte {self.space} {self.kind} of {self.tensor}: {self.verdict}"
