"""`@gs.kernel`: a kernel in the kernel language."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gpusim.driver.job import BlockTensor, GlobalArray, Job
from gpusim.errors import CompileError
from gpusim.ir.details import Access
from gpusim.ir.listing import fingerprint
from gpusim.ir.nodes import Function, Instr, Parameter, walk
from gpusim.lang.device_code import DeviceCode
from gpusim.lang.notes import NotingTracer
from gpusim.lang.storage import Buffer, name_of
from gpusim.lang.trace import Const, Given, Traced, trace
from gpusim.launch import arguments, recording
from gpusim.launch.kernel import Invocation, Kernel, lowered
from gpusim.launch.repeats import Repeats
from gpusim.lower.program import Program
from gpusim.trace.noted import Noted


@dataclass(frozen=True)
class _Keyed:
    key: Any
    function: Function = field(compare=False)


@functools.lru_cache(maxsize=64)
def _lowered(keyed: _Keyed) -> Program:
    return lowered(keyed.function)


def _global_arrays(traced: Traced) -> list[GlobalArray]:
    """The arguments, in order, and then the tables that the kernel indexes."""
    written: set[int] = set()
    for node in walk(traced.function.body):
        if isinstance(node, Instr) and isinstance(node.detail, Access) and len(node.args) > 2:
            written |= node.detail.buffers
    return [
        GlobalArray(b.name, traced.arrays[b.number], b.base.index, b.number in written, b.number)
        for b in traced.buffers
        if isinstance(b.base, Parameter)
    ]


def _block_tensors(traced: Traced, threads: int) -> tuple[BlockTensor, ...]:
    def start(buffer: Buffer) -> int:
        return buffer.base.bounds[0] if buffer.space == "shared" else buffer.thread_start * threads

    return tuple(
        BlockTensor(name_of(b), b.space, start(b), b.dtype, b.declared, b.thread_stride)
        for b in traced.buffers
        if b.declared is not None
    )


def _is_const(annotation: Any) -> bool:
    """Also as text: a name that is not defined, or `from __future__ import annotations`."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    with suppress(AttributeError, NameError):
        return _is_const(annotation.__value__)  # of a `type` statement
    if isinstance(annotation, str):
        return annotation.strip("'\"").partition("[")[0].rpartition(".")[2] == "Const"
    return annotation is Const


class TracedKernel(Kernel):
    """One in the kernel language. A launch traces it, unless that is sure to change nothing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.code = DeviceCode(function)
        self._repeats = Repeats(self.code)
        self.name, self.file = function.__name__, self.code.function.__code__.co_filename
        self.signature = arguments.signature_of(function)
        parameters = self.signature.parameters.values()
        self.constants = frozenset(each.name for each in parameters if _is_const(each.annotation))
        functools.update_wrapper(self, function, updated=())

    def _given(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Given]:
        bound = arguments.match(self.name, self.signature, args, keywords)
        return arguments.flatten(bound, self.constants)

    def prepare(self, call: Invocation) -> tuple[Job, Function]:
        given = self._given(call.args, call.keywords)
        return self._repeats.recall_or_trace(call, given, lambda: self._compile(call, given))

    def _compile(self, call: Invocation, given: list[Given]) -> tuple[Job, Function]:
        traced = trace(self.code, given, call.machine, call.grid, call.block)
        program = _lowered(_Keyed(fingerprint(traced.function), traced.function))
        arrays, tensors = _global_arrays(traced), _block_tensors(traced, math.prod(call.block))
        return call.job(self.name, program, traced.parameter_bits, arrays, tensors), traced.function

    def notes(
        self, args: tuple[Any, ...], keywords: dict[str, Any], job: Job, function: Function
    ) -> Noted | None:
        given = self._given(args, keywords)
        try:
            traced = trace(self.code, given, job.machine, job.grid, job.block, NotingTracer)
        except CompileError:  # its Python used something up the first time
            return None
        return recording.noted(traced, function)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Make a function a kernel."""
    return TracedKernel(function)
