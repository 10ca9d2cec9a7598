"""A program's instructions as the ops that the timing model issues on one machine."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusim.ir.costs import Cost
from gpusim.lower.program import RUN_ENDERS, Instruction, Program
from gpusim.machines import Machine
from gpusim.timing import state
from gpusim.timing.liveness import unread_atomics

LOAD_STORE = "load/store"
_SHARED_PIPES = {LOAD_STORE: state.LOAD_STORE_PIPE, "barrier": state.BARRIER_PIPE}
_GLOBAL_KINDS = {"load": state.LOAD, "store": state.STORE, "atomic": state.ATOMIC}
_PLAIN_ATOMICS = {"load": state.L2_LOAD, "store": state.STORE}
_HOLDING_KINDS = {Cost.BARRIER: state.BARRIER, Cost.FENCE: state.FENCE}
_INLINE_READS, _INLINE_WRITES = 4, 2


class _Price(NamedTuple):
    kind: int
    pipe: int
    interval: int
    latency: int
    slots: int
    gap: int
    words: int


@dataclass(frozen=True)
class Tables:
    ops: NDArray[Any]  # rows of `Op`
    pcs: NDArray[np.int64]  # of the ops from 1 on
    entries: NDArray[np.int32]
    more_rows: NDArray[np.int32]
    rows: int
    pipes: dict[str, int]  # the calendar of each pipe that a scheduler has to itself


def tables_for(program: Program, machine: Machine) -> Tables:
    key = (Tables, machine)
    if key not in program.derived:
        program.derived[key] = _build(program.instructions, machine)
    tables: Tables = program.derived[key]
    return tables


def _build(instructions: list[Instruction], machine: Machine) -> Tables:
    pcs = [pc for pc, each in enumerate(instructions) if each.counted]
    entries = _entries(instructions, len(pcs))
    rows: dict[int, int] = {}
    for pc in pcs:
        for register in instructions[pc].writes:
            rows.setdefault(register, state.FIRST_ROW + len(rows))

    unread = unread_atomics(instructions)
    pipes: dict[str, int] = {}
    more_rows: list[int] = []
    records = []
    for pc in pcs:
        each = instructions[pc]
        registers = {operand.index for operand in each.reads if operand.kind == "register"}
        reads = sorted(rows[register] for register in registers if register in rows)
        writes = [] if pc in unread else [rows[register] for register in each.writes]
        bounds = [len(more_rows)]
        for beyond in (reads[_INLINE_READS:], writes[_INLINE_WRITES:]):
            more_rows += beyond
            bounds.append(len(more_rows))
        records.append(
            (
                (reads + [state.READY_ROW] * _INLINE_READS)[:_INLINE_READS],
                (writes + [state.UNUSED_ROW] * _INLINE_WRITES)[:_INLINE_WRITES],
                *bounds,
                0 if each.op in RUN_ENDERS else entries[pc + 1],
                *_price(each, machine, pipes),
            )
        )
    ops = np.zeros(len(pcs) + 1, state.Op.dtype)
    fields = ("reads", "writes", "more_reads", "more_writes", "more_end", "next", *_Price._fields)
    for name, column in zip(fields, zip(*records, strict=True), strict=False):
        ops[name][1:] = column
    return Tables(
        ops=ops,
        pcs=np.array(pcs, np.int64),
        entries=np.array(entries, np.int32),
        more_rows=np.array(more_rows, np.int32),
        rows=state.FIRST_ROW + len(rows),
        pipes=pipes,
    )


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


def _price(instruction: Instruction, machine: Machine, pipes: dict[str, int]) -> _Price:
    """What an instruction costs. A pipe that `pipes` lacks is added to it."""
    if instruction.cost == Cost.MEMORY:
        return _memory_price(instruction, machine)
    cost = getattr(machine.operations, instruction.cost)
    gap = machine.multiprocessor.issue_interval * cost.slots
    if instruction.cost == Cost.BRANCH:
        gap = max(gap, cost.latency)
    if cost.pipe in _SHARED_PIPES or instruction.cost in _HOLDING_KINDS:
        kind = _HOLDING_KINDS.get(instruction.cost, state.QUEUED)
        pipe = _SHARED_PIPES.get(cost.pipe, state.BARRIER_PIPE)
    else:
        kind = state.ARITHMETIC
        pipe = pipes.setdefault(cost.pipe, state.ISSUE_SLOTS + 1 + len(pipes))
    return _Price(kind, pipe, cost.interval, cost.latency, cost.slots, gap, 0)


def _memory_price(access: Instruction, machine: Machine) -> _Price:
    latency = machine.shared.latency if access.space == "shared" else machine.l1.latency
    if access.space == "global":
        kind = _GLOBAL_KINDS[access.op]
        if kind == state.ATOMIC:
            kind = _PLAIN_ATOMICS.get(getattr(access.detail, "mode", ""), kind)
        elif kind == state.LOAD and getattr(access.detail, "mode", "") == "volatile":
            kind = state.L2_LOAD
        interval = math.ceil(access.size * machine.warp_size / machine.l1.bytes_per_cycle)
    else:
        kind = state.BANKED
        interval = machine.shared.atomic_passes if access.op == "atomic" else 1
    gap, words = machine.multiprocessor.issue_interval, max(access.size // 4, 1)
    return _Price(kind, state.LOAD_STORE_PIPE, interval, latency, 1, gap, words)
