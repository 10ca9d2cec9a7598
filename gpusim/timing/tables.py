"""A program's instructions as the ops that the timing model issues on one machine."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.lower.issue_slots import is_copy
from gpusim.lower.program import RUN_ENDERS, Instruction, Program
from gpusim.machines import Machine
from gpusim.timing import state
from gpusim.timing.deferring import Deferrals, deferrals
from gpusim.timing.liveness import joining_writes, live_registers, registers_read, unread_atomics
from gpusim.timing.prices import Pricer

_INLINE_READS, _INLINE_WRITES = 3, 2
_MOST_GROUPS = 64  # of asynchronous copies, that a wait can leave pending


@dataclass(frozen=True)
class Tables:
    ops: NDArray[Any]  # rows of `Op`
    pcs: NDArray[np.int64]  # of the ops from 1 on
    entries: NDArray[np.int32]
    more_rows: NDArray[np.int32]
    rows: int
    first_register_row: int
    pipes: dict[str, int]  # the calendar of each pipe that a scheduler has to itself


def tables_for(program: Program, machine: Machine) -> Tables:
    key = (Tables, machine)
    if key not in program.derived:
        program.derived[key] = _build(program, machine)
    tables: Tables = program.derived[key]
    return tables


class _Rows:
    """Which rows of a scoreboard each instruction reads and writes."""

    def __init__(
        self, code: list[Instruction], unread: set[int], deferred: Deferrals, counters: int
    ) -> None:
        self.code, self.unread, self.deferred = code, unread, deferred
        self.sharing = _shared_waits(code, deferred, counters)
        self.trip_ends = _trip_ends(code, deferred)
        waits = (_group_row(each) + 1 for each in code if each.op == "async_wait")
        self.first_register = max(waits, default=state.COPIES_ROW)
        written = dict.fromkeys(r for each in code if each.counted for r in each.writes)
        self.by_register = {r: row for row, r in enumerate(written, self.first_register)}

    def _of(self, registers: Iterable[int]) -> list[int]:
        return sorted(self.by_register[r] for r in registers if r in self.by_register)

    def late_reads(self, pc: int) -> list[int]:
        return self._of(self.deferred.awaited.get(pc, ()))

    def reads(self, pc: int) -> list[int]:
        each, deferred = self.code[pc], self.deferred
        registers = registers_read(each).difference(deferred.awaited.get(pc, ()))
        rows = self._of(registers.union(self.sharing.get(pc, ())))
        if each.op == "async_wait":
            rows = [_group_row(each)]
        if each.op in ("barrier", "exit"):
            return [state.OWED_ROW, state.QUEUE_ROW]
        rows += [state.QUEUE_ROW] * (pc in self.trip_ends)
        return rows + [state.OWED_ROW] * (pc in deferred.settling or pc in deferred.trips)

    def writes(self, pc: int) -> list[int]:
        if is_copy(self.code[pc]):
            return [state.COPIES_ROW] * (self.first_register > state.COPIES_ROW)
        return [] if pc in self.unread else self._of(self.code[pc].writes)


def _trip_ends(code: list[Instruction], deferred: Deferrals) -> set[int]:
    """The next trip overwrites an access's registers, which are read as it leaves the queue."""
    unrolled = sorted(deferred.trips)
    found = set(unrolled)
    for pc, each in enumerate(code):
        start = min(each.targets, default=pc + 1)
        if start <= pc and bisect_left(unrolled, start) == bisect_right(unrolled, pc):
            found.add(pc)
    return found


def _shared_waits(
    code: list[Instruction], deferred: Deferrals, counters: int
) -> dict[int, set[int]]:
    """By pc, the registers of further global loads that it waits for, as they share a counter.

    The first loads in flight have one each, and all the rest have the last.
    """
    found: dict[int, set[int]] = {}
    alone: list[tuple[int, ...]] = []
    together: set[int] = set()
    for pc, each in enumerate(code):
        if each.counted:
            read = registers_read(each).difference(deferred.awaited.get(pc, ()))
            alone = [writes for writes in alone if read.isdisjoint(writes)]
            if not read.isdisjoint(together):
                found[pc], together = together, set()
            if (each.op, each.space) == ("load", "global") and not is_copy(each):
                if len(alone) < counters - 1:
                    alone.append(each.writes)
                else:
                    together.update(each.writes)
        if each.op in RUN_ENDERS:
            alone, together = [], set()
    return found if counters else {}


def _padded(rows: list[int], length: int, filler: int) -> list[int]:
    return (rows + [filler] * length)[:length]


def _build(program: Program, machine: Machine) -> Tables:
    code = program.instructions
    pcs = [pc for pc, each in enumerate(code) if each.counted]
    entries, live = _entries(code, len(pcs)), live_registers(code)
    unread, joining = unread_atomics(code, live), joining_writes(code, live)
    pricer = Pricer(program, machine, unread)
    prices = pricer.prices()
    deferred = deferrals(program, pricer.plan, live, joining, machine.compiler.unrolled_trips)
    rows = _Rows(code, unread, deferred, machine.compiler.load_counters)

    more_rows: list[int] = []
    records = []
    for pc in pcs:
        reads, writes, first = rows.reads(pc), rows.writes(pc), len(more_rows)
        late_reads = rows.late_reads(pc)
        more_rows += reads[_INLINE_READS:] + writes[_INLINE_WRITES:] + late_reads
        record = {
            "reads": _padded(reads, _INLINE_READS, state.READY_ROW),
            "writes": _padded(writes, _INLINE_WRITES, state.UNUSED_ROW),
            "more_reads": first,
            "more_writes": first + len(reads[_INLINE_READS:]),
            "late_reads": len(more_rows) - len(late_reads),
            "more_end": len(more_rows),
            "next": 0 if code[pc].op in RUN_ENDERS else entries[pc + 1],
            "trips": deferred.trips.get(pc, 0),
            "joins": bool(writes) and (is_copy(code[pc]) or pc in joining),
        }
        records.append(record | prices[pc]._asdict())
    ops = np.zeros(len(pcs) + 1, state.Op.dtype)
    for name in records[0]:
        ops[name][1:] = [record[name] for record in records]
    ops["position"][1:] = np.cumsum([pricer.plan.slots[pc] for pc in pcs])
    ops["local"][:-1] = _barrier_comes_first(ops["kind"][1:].tolist())
    return Tables(
        ops=ops,
        pcs=np.array(pcs, np.int64),
        entries=np.array(entries, np.int32),
        more_rows=np.array(more_rows, np.int32),
        rows=rows.first_register + len(rows.by_register),
        first_register_row=rows.first_register,
        pipes=pricer.pipes,
    )


def _barrier_comes_first(kinds: list[int]) -> list[bool]:
    """From each op on: whether there is a barrier before any global access."""
    found = [False]
    for kind in reversed(kinds):
        found.append(kind == state.BARRIER or (found[-1] and kind < state.LOAD))
    return found[:0:-1]


def _group_row(wait: Instruction) -> int:
    return state.FIRST_GROUP_ROW + min(int(wait.detail), _MOST_GROUPS)


def _entries(instructions: list[Instruction], ops: int) -> list[int]:
    """For each pc, the first op from there to the end of its run, or 0."""
    entries = [0] * (len(instructions) + 1)
    for pc in reversed(range(len(instructions))):
        if instructions[pc].counted:
            entries[pc] = ops
            ops -= 1
        elif instructions[pc].op not in RUN_ENDERS:
            entries[pc] = entries[pc + 1]
    return entries
