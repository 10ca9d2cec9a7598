"""Who last wrote a byte of global memory.

The launch runs again with a store added after each global write. Where a lane has just written
that byte, this one writes down the lane and the instruction, so the last to do so stays.
"""

from __future__ import annotations

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from gpusim import errors
from gpusim.cuda.image import Image
from gpusim.driver.job import GlobalArray
from gpusim.ir.build import Builder
from gpusim.ir.details import Access, Element
from gpusim.ir.nodes import Function, Instr, Parameter, Value, constant
from gpusim.ir.types import I32, U32, U64
from gpusim.lower.graph import from_structured
from gpusim.lower.pipeline import lower
from gpusim.lower.program import ON_DEVICE

_WHO = tuple(f"{name}.{axis}" for name in ("block", "thread") for axis in "xyz")


class _Watch(Builder):
    def __init__(self, offset: int, note: Parameter) -> None:
        self.offset, self.note = offset, note
        self.writes: list[Instr] = []
        self.instrs: list[Instr] = []

    def emit(
        self,
        op: str,
        args: tuple[Value, ...] = (),
        results: tuple[Value, ...] = (),
        detail: Any = None,
        witnesses: tuple[Value, ...] = (),
    ) -> None:
        self.instrs.append(Instr(op, args, results, self.writes[-1].stack, detail, witnesses))

    def instrument(self, instrs: list[Instr]) -> list[Instr]:
        self.instrs = []
        for instr in instrs:
            self.instrs.append(instr)
            if (
                instr.op in ("store", "atomic")
                and instr.detail.space == "global"
                and instr.args[2:]
            ):
                self._follow(instr)
        return self.instrs

    def _follow(self, write: Instr) -> None:
        self.writes.append(write)
        address, guard = write.args[:2]
        ahead = self.compute("sub", constant(U64, self.offset - write.detail.offset), address)
        within = self.compute("and", ahead, constant(U64, ON_DEVICE))
        covers = self.compute("lt", within, constant(U64, write.detail.size))
        hit = self.compute("and", covers, guard)
        words: list[Value] = [constant(U32, len(self.writes))]
        for name in _WHO:
            self.emit("identity", (), (who := Value(I32),), name)
            words.append(self.view(who, U32))
        for start, part in ((0, words[:4]), (16, [*words[4:], words[0]])):
            place = self.compute("add", self.note, constant(U64, start))
            access = Access("global", 16, Element((), ()), frozenset())
            self.emit("store", (place, hit, *part), (), access)


def last_writer(image: Image, function: Function, offset: int) -> errors.Access | None:
    """The thread and line that last wrote the byte at `offset` in the image, if any did."""
    from gpusim.driver.execute import execute

    job, note = image.job_on(image.data.copy()), np.zeros(8, np.uint32)
    watch = _Watch(offset, Parameter(U64, len(job.parameter_bits)))
    graph = from_structured(function)
    for block in graph:
        block.instrs = watch.instrument(block.instrs)
    watched = replace(
        job,
        program=lower(graph, function.shared_bytes, function.local_bytes),
        parameter_bits=[*job.parameter_bits, 0],
        arrays=[*job.arrays, GlobalArray("note", note, watch.note.index, True)],
        max_steps=min(32 * job.max_steps, 1 << 61),
    )
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # it has printed once
        execute(watched, timing=False, check=False)
    number, bx, by, bz, tx, ty, tz, _ = note.tolist()
    return (
        errors.Access(watch.writes[number - 1].stack, (bx, by, bz), (tx, ty, tz))
        if number
        else None
    )
