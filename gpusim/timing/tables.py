"""A program's instructions as the ops that the timing model issues on one machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.lower.program import RUN_ENDERS, Instruction, Program
from gpusim.machines import Machine
from gpusim.timing import state
from gpusim.timing.liveness import unread_atomics
from gpusim.timing.prices import Price, Pricer
from gpusim.timing.sinking import sinking

_INLINE_READS, _INLINE_WRITES = 4, 2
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


def _build(program: Program, machine: Machine) -> Tables:
    instructions = program.instructions
    pcs = [pc for pc, each in enumerate(instructions) if each.counted]
    entries = _entries(instructions, len(pcs))
    waits = (_group_row(each) + 1 for each in instructions if each.op == "async_wait")
    first_register_row = max(waits, default=state.COPIES_ROW)
    rows: dict[int, int] = {}  # by register, or by ~pc for a result that has its own
    for pc in pcs:
        for register in instructions[pc].writes:
            rows.setdefault(register, first_register_row + len(rows))

    unread = unread_atomics(instructions)
    pricer = Pricer(program, machine, unread)
    prices, sunk = pricer.prices(), sinking(instructions, pricer.plan)
    own_rows = {
        pc: rows.setdefault(~pc, first_register_row + len(rows)) for pc in sunk.temporaries.values()
    }
    more_rows: list[int] = []
    records = []
    for pc in pcs:
        each = instructions[pc]
        registers = {operand.index for operand in each.reads if operand.kind == "register"}
        keys = (~sunk.temporaries[pc, r] if (pc, r) in sunk.temporaries else r for r in registers)
        reads, late_reads = sorted(rows[key] for key in keys if key in rows), []
        writes = [] if pc in unread else [rows[register] for register in each.writes]
        if pc in own_rows:
            writes = [own_rows[pc]]
        if pc in sunk.sunk and prices[pc].kind == state.ARITHMETIC:
            reads, late_reads, prices[pc] = [], reads, prices[pc]._replace(kind=state.SUNK)
        elif each.op == "async_wait":
            reads = [_group_row(each)]
        elif each.op == "load" and getattr(each.detail, "mode", "") == "async":
            writes = [state.COPIES_ROW] * (first_register_row > state.COPIES_ROW)
        bounds = [len(more_rows)]
        for beyond in (reads[_INLINE_READS:], writes[_INLINE_WRITES:]):
            more_rows += beyond
            bounds.append(len(more_rows))
        records.append(
            (
                (reads + [state.READY_ROW] * _INLINE_READS)[:_INLINE_READS],
                (writes + [state.UNUSED_ROW] * _INLINE_WRITES)[:_INLINE_WRITES],
                (late_reads + [state.READY_ROW] * _INLINE_READS)[:_INLINE_READS],
                *bounds,
                0 if each.op in RUN_ENDERS else entries[pc + 1],
                *prices[pc],
            )
        )
    ops = np.zeros(len(pcs) + 1, state.Op.dtype)
    fields = (
        "reads",
        "writes",
        "late_reads",
        "more_reads",
        "more_writes",
        "more_end",
        "next",
        *Price._fields,
    )
    for name, column in zip(fields, zip(*records, strict=True), strict=False):
        ops[name][1:] = column
    return Tables(
        ops=ops,
        pcs=np.array(pcs, np.int64),
        entries=np.array(entries, np.int32),
        more_rows=np.array(more_rows, np.int32),
        rows=first_register_row + len(rows),
        first_register_row=first_register_row,
        pipes=pricer.pipes,
    )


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
