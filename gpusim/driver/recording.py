"""Recording while a launch runs, and making a trace of it."""

from __future__ import annotations

import linecache
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpusim.driver.elements import array_buffer
from gpusim.driver.instance import Instance
from gpusim.driver.job import Selection
from gpusim.driver.replay import Replayer
from gpusim.engine import state
from gpusim.errors import Finding, Frame, LaunchError, Stack
from gpusim.ir.ops import ARITHMETIC
from gpusim.ir.types import U32
from gpusim.lower.program import Instruction, Operand
from gpusim.timing.result import Issues
from gpusim.trace.capture import SKIPPED, Recorder
from gpusim.trace.header import LANE_OPS, Buffer, Fault, Header, Op, linear
from gpusim.trace.log import TIME
from gpusim.trace.memory import LOCAL_START, SHARED_START
from gpusim.trace.noted import Noted
from gpusim.trace.trace import Trace, host_key

if TYPE_CHECKING:
    from numpy.typing import NDArray


UNKNOWN_PLACE = (Frame("<unknown>", 0, ""),)
_NEARBY = 256  # instructions


def _is_kept(each: Instruction) -> bool:
    return each.counted or bool(each.space) or each.op == "print"


def _first_user(instructions: list[Instruction], pc: int) -> int | None:
    result = Operand("register", instructions[pc].writes[0])
    nearby = range(pc + 1, min(pc + _NEARBY, len(instructions)))
    return next((at for at in nearby if result in instructions[at].reads), None)


def _shuffled_type(instructions: list[Instruction], pc: int, buffers: list[Buffer]) -> str:
    """A shuffle moves bits. Go by the arithmetic that uses its result, or its operand's source."""
    operand, before = instructions[pc].reads[0], instructions[max(pc - _NEARBY, 0) : pc]
    at, size = _first_user(instructions, pc), 4
    if at and instructions[at].op == "convert" and instructions[at].types[0].kind in "iu":
        narrowed = instructions[at].types[-1]  # A narrow value travels widened to a word.
        if narrowed.kind == "u" and narrowed.itemsize < 4:
            at, size = _first_user(instructions, at), narrowed.itemsize
    maker = next((each for each in reversed(before) if operand.index in each.writes), None)
    for each, side in ((instructions[at] if at else None, 0), (maker, -1)):
        if each and each.op in ARITHMETIC:
            dtype = each.types[-1 if each.op == "select" else side]
            if dtype.itemsize == size:
                return dtype.name
    if maker and maker.op == "load" and operand.kind == "register":
        for buffer in buffers:
            is_read = maker.detail.element.tensor == (buffer.name,)
            if is_read and buffer.dtype.itemsize == min(maker.size, 4):
                return buffer.type_name
    return U32.name


class Recording:
    def __init__(self, instance: Instance, selection: Selection) -> None:
        self.instance, self.selection = instance, selection
        program = instance.job.program
        reads = [Op.reads_of(each) if _is_kept(each) else SKIPPED for each in program.instructions]
        self.recorder = Recorder(instance.engine, reads, selection.blocks, selection.limit)
        self.issues: Issues | None = None
        self.faulted = False

    def poll(self) -> bool:
        """Whether there is nothing more to record."""
        if self.recorder.stopped and self.selection.strict:
            raise LaunchError(self.selection.refusal(self.instance.job))
        engine, blocks = self.instance.engine, self.selection.blocks
        if self.recorder.stopped or engine.next_block <= blocks[-1]:
            return self.recorder.stopped
        slots = engine.slots.rows[: engine.slots_used]
        if not np.isin(slots["block"][slots["occupied"] != 0], blocks).any():
            engine.record_entry = 0
        return not engine.record_entry

    def fault(self, status: int) -> None:
        self.faulted = not self.poll()
        if status == state.FAILED_CHECK:
            self.recorder.keep_fault()

    def _buffers(self) -> list[Buffer]:
        job = self.instance.job
        buffers = [array_buffer(self.instance, index) for index in range(len(job.arrays))]
        # A loop that was traced again has allocated again, in the same place.
        for tensor in {t.start: t for t in job.tensors if t.space == "shared"}.values():
            name = tensor.name.replace("a shared tensor", "shared")
            address = SHARED_START + tensor.start
            buffers.append(Buffer.of(name, "shared", tensor.dtype, address, tensor.layout))
        for tensor in {t.start: t for t in job.tensors if t.space == "local"}.values():
            address = LOCAL_START + tensor.start
            buffer = Buffer.of(tensor.name, "local", tensor.dtype, address, tensor.layout)
            buffers.append(replace(buffer, thread_stride=tensor.thread_stride, threads=job.threads))
        seen: Counter[str] = Counter()
        for index, buffer in enumerate(buffers):
            seen[buffer.name] += 1
            if seen[buffer.name] > 1:
                buffers[index] = replace(buffer, name=f"{buffer.name}#{seen[buffer.name]}")
        return buffers

    def _times(self, rows: NDArray[np.void], header: Header) -> NDArray[np.void]:
        """A warp's n-th counted row is its n-th issue."""
        issues = self.issues
        if issues is None:
            return np.zeros(0, TIME)
        times = np.zeros(len(rows), TIME)
        times["cycle"] = -1
        counted = np.flatnonzero(np.array([op.counted for op in header.ops])[rows["pc"]])
        place = self.selection.blocks.searchsorted(rows["block"][counted])
        warps = place * header.warps + rows["warp"][counted]
        order = np.argsort(warps, kind="stable")
        counted, warps = counted[order], warps[order]
        at = issues.warps.searchsorted(warps) + np.arange(len(warps)) - warps.searchsorted(warps)
        timed = at < issues.warps.searchsorted(warps, "right")
        for name, column in zip(TIME.names or (), issues.columns, strict=True):
            times[name][counted[timed]] = column[at[timed]]
        return times

    def trace(self, noted: Noted | None, findings: Sequence[Finding]) -> Trace:
        job, machine = self.instance.job, self.instance.job.machine
        log, executed = self.recorder.finish()
        numbers = {stack: number for number, stack in enumerate(noted.stacks if noted else ())}

        def number(stack: Stack) -> int:
            return numbers.setdefault(stack or UNKNOWN_PLACE, len(numbers))

        ops = [Op.of(each, number(each.stack)) for each in job.program.instructions]
        buffers = self._buffers()
        for pc, op in enumerate(ops):
            if op.name in LANE_OPS:
                ops[pc] = op._replace(dtype=_shuffled_type(job.program.instructions, pc, buffers))
        faults = [
            Fault(
                *(finding.kind, finding.message, number(side.stack)),
                *(linear(side.block, job.grid, "block"), linear(side.thread, job.block, "thread")),
                *(side.tensor, side.element),
            )
            for finding in findings
            for side in finding.accesses
        ]
        files = {frame.file for stack in numbers for frame in stack}
        header = Header(
            kernel=job.name,
            machine=machine.name,
            clock_mhz=machine.clock_mhz,
            shared=machine.shared,
            memory=machine.memory,
            grid=job.grid,
            block=job.block,
            blocks=self.selection.blocks.tolist(),
            ops=ops,
            stacks=list(numbers),
            buffers=buffers,
            executed=executed if self.faulted else len(log.rows),
            complete=not (self.faulted or self.recorder.stopped),
            full=self.recorder.stopped,
            faults=faults,
            stall_reasons=self.issues.reasons if self.issues else (),
            sources={f: [line.rstrip() for line in linecache.getlines(f)] for f in sorted(files)},
            forms=noted.forms if noted else [],
        )
        trace = Trace(
            header, log, self._times(log.rows, header), Replayer(job, noted) if noted else None
        )
        arrays = (host_key(each.array) for each in job.arrays)
        trace.hosts = dict(zip(arrays, header.buffers, strict=False))
        return trace
