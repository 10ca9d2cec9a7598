"""Which results a GPU leaves unspecified, found by following the kernel's data and control."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusim.cuda.plan import Plan
from gpusim.driver.job import GlobalArray, Job
from gpusim.ir import ops
from gpusim.ir.details import Access
from gpusim.ir.nodes import Function, Instr, Value
from gpusim.ir.types import FLOATS, DType
from gpusim.lower.graph import Block, incoming_values
from gpusim.lower.program import Instruction

APPROXIMATE, SUM_ORDER, ORDER = "approximate", "sum order", "order"
_OVERWRITING = ("exchange", "cas", "store")


class Cause(NamedTuple):
    kind: str
    words: str
    dtype: DType | None = None  # in which it rounds


_TURNS = Cause(ORDER, "the order in which threads stop waiting")
_Node = Value | Block | int  # a value, whether a block runs, or a buffer's contents


def _accesses(instr: Instr) -> tuple[list[int], list[int]]:
    """The buffers that it reads, and those that it writes."""
    if instr.op == "copy_async":
        return list(instr.detail[0].buffers), list(instr.detail[1].buffers)
    if not isinstance(instr.detail, Access):
        return [], []
    buffers = list(instr.detail.buffers)
    return buffers * bool(instr.results), buffers * (len(instr.args) > 2)


def _is_approximate(op: str) -> bool:
    return op in ops.ARITHMETIC and ops.ARITHMETIC[op].approximate


def _is_unspecified(each: Instruction) -> bool:
    """An atomic, an approximation, or the jump back of a loop that waits."""
    return each.op == "atomic" or _is_approximate(each.op) or bool(each.targets and each.detail)


def _own_causes(instr: Instr) -> Iterator[tuple[_Node, Cause]]:
    if _is_approximate(instr.op):
        result = instr.results[0]
        yield result, Cause(APPROXIMATE, f"the approximate {instr.op}", result.dtype)
    elif instr.op == "atomic":
        mode, dtype = instr.detail.mode, instr.signature[-1]
        for result in instr.results:
            yield result, Cause(ORDER, "the value that an atomic returns")
        for buffer in instr.detail.buffers:
            if mode.startswith("add") and dtype in FLOATS:
                yield buffer, Cause(SUM_ORDER, "the order of float atomics", dtype)
            elif mode in _OVERWRITING:
                yield buffer, Cause(ORDER, "which atomic writes last")


class Dependence:
    """A buffer is taken as a whole: one unspecified element makes all of it so."""

    def __init__(self, job: Job, function: Function) -> None:
        self.causes: dict[_Node, set[Cause]] = defaultdict(set)
        # Whether every run makes the same accesses, so that counters can be compared.
        self.traffic_is_fixed = True
        if any(map(_is_unspecified, job.program.instructions)):
            self.plan = Plan(function)
            self._spread(job.arrays)
            self.traffic_is_fixed = not self.plan.polling and not any(
                self.causes[node] for node in self._deciding_traffic()
            )

    def _spread(self, arrays: list[GlobalArray]) -> None:
        plan, users = self.plan, self._users(arrays)
        pending = [each for instr in plan.instructions for each in _own_causes(instr)]
        pending += [(buffer, _TURNS) for buffer in self._updated_in_turn()]
        branches = defaultdict(list)
        for block in plan.graph:
            branches[block.condition].append(block)
        while pending:
            node, cause = pending.pop()
            if cause in self.causes[node]:
                continue
            self.causes[node].add(cause)
            for block in branches.pop(node, ()) if isinstance(node, Value) else ():
                users[node] += self._decided_by(block)
            pending += [(user, cause) for user in users[node]]

    def _updated_in_turn(self) -> set[int]:
        """The buffers both read and written after a wait, as they are under a lock."""
        plan = self.plan
        later = plan.graph[min(plan.polling, default=plan.done) :]
        uses = [_accesses(i) for block in later for i in block.instrs if i.op != "atomic"]
        return {b for read, _ in uses for b in read} & {b for _, written in uses for b in written}

    def _users(self, arrays: list[GlobalArray]) -> dict[_Node, list[_Node]]:
        users: dict[_Node, list[_Node]] = defaultdict(list)
        for param, values in incoming_values(self.plan.graph).items():
            for value in values:
                users[value].append(param)
        for block in self.plan.graph:
            users[block] += block.targets[0].params if block.args else ()
            for instr in block.instrs:
                read, written = _accesses(instr)
                sources: list[_Node] = [block, *instr.args, *read]
                for source in sources:
                    users[source] += [*instr.results, *written]
        for written_array, other in itertools.product([a for a in arrays if a.written], arrays):
            if np.may_share_memory(written_array.array, other.array):
                users[written_array.buffer].append(other.buffer)
        return users

    def _decided_by(self, branch: Block) -> list[_Node]:
        """The blocks from a branch up to the first that all its lanes reach."""
        plan, seen = self.plan, set[int]()
        bound = {plan.position[target] for target in branch.targets}
        while len(bound) > 1:
            seen.add(position := min(bound))
            bound |= {plan.position[t] for t in plan.graph[position].targets} or {plan.done}
            bound -= seen
        return [plan.graph[position] for position in seen]

    def of(self, array: GlobalArray) -> list[Cause]:
        return sorted(self.causes[array.buffer], key=lambda cause: cause.words)

    def _deciding_traffic(self) -> Iterator[_Node]:
        """The blocks of accesses, their addresses and their guards."""
        for block in self.plan.graph:
            for instr in block.instrs:
                if any(_accesses(instr)):
                    yield block
                    yield from instr.args[: 3 if instr.op == "copy_async" else 2]
