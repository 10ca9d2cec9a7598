"""Which results a GPU leaves unspecified, found by following the kernel's data and control."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from gpusim.cuda.influence import Influence
from gpusim.cuda.plan import Plan
from gpusim.driver.job import GlobalArray, Job
from gpusim.ir import ops
from gpusim.ir.details import Access
from gpusim.ir.nodes import Function, Instr
from gpusim.ir.types import FLOATS, DType
from gpusim.lower.program import Instruction

APPROXIMATE, SUM_ORDER, ORDER = "approximate", "sum order", "order"
_OVERWRITING = ("exchange", "cas", "store")


class Cause(NamedTuple):
    kind: str
    words: str
    dtype: DType | None = None  # in which it rounds


_TURNS = Cause(ORDER, "the order in which threads stop waiting")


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


def _own_causes(instr: Instr) -> Iterator[tuple[Hashable, Cause]]:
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
        self.affected: dict[Cause, set[Hashable]] = {}
        # Whether every run makes the same accesses, so that counters can be compared.
        self.traffic_is_fixed = True
        if not any(map(_is_unspecified, job.program.instructions)):
            return
        self.plan = plan = Plan(function)
        sources: dict[Cause, list[Hashable]] = {_TURNS: [*self._updated_in_turn()]}
        for instr in plan.instructions:
            for node, cause in _own_causes(instr):
                sources.setdefault(cause, []).append(node)
        influence = self._through_memory(job.arrays)
        self.affected = {cause: influence.of(nodes) for cause, nodes in sources.items()}
        self.traffic_is_fixed = not plan.polling and all(
            affected.isdisjoint(self._deciding_traffic()) for affected in self.affected.values()
        )

    def of(self, array: GlobalArray) -> list[Cause]:
        return [cause for cause, affected in self.affected.items() if array.buffer in affected]

    def _updated_in_turn(self) -> set[int]:
        """The buffers both read and written after a wait, as they are under a lock."""
        plan = self.plan
        later = plan.graph[min(plan.polling, default=plan.done) :]
        uses = [_accesses(i) for block in later for i in block.instrs if i.op != "atomic"]
        return {b for read, _ in uses for b in read} & {b for _, written in uses for b in written}

    def _through_memory(self, arrays: list[GlobalArray]) -> Influence:
        """A buffer's number stands for its contents."""
        influence = Influence(self.plan.graph)
        for block in self.plan.graph:
            for instr in block.instrs:
                read, written = _accesses(instr)
                influence.link([block, *instr.args, *read], written)
                influence.link(read, instr.results)
        for output in (array for array in arrays if array.written):
            aliases = [a.buffer for a in arrays if np.may_share_memory(a.array, output.array)]
            influence.link([output.buffer], aliases)
        return influence

    def _deciding_traffic(self) -> Iterator[Hashable]:
        """The blocks of accesses, their addresses and their guards."""
        for block in self.plan.graph:
            for instr in block.instrs:
                if any(_accesses(instr)):
                    yield block
                    yield from instr.args[: 3 if instr.op == "copy_async" else 2]
