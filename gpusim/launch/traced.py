"""`@gs.kernel`: a kernel in the kernel language."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.driver.job import BlockTensor, GlobalArray, Job
from gpusim.errors import CompileError
from gpusim.ir.details import Access
from gpusim.ir.listing import fingerprint
from gpusim.ir.nodes import Function, Instr, Parameter, walk
from gpusim.lang.allocation import ARRANGING
from gpusim.lang.function import DeviceCode
from gpusim.lang.inputs import Inputs, inputs_of
from gpusim.lang.notes import NotingTracer
from gpusim.lang.outside import TRACING
from gpusim.lang.storage import Buffer, name_of
from gpusim.lang.trace import Const, Given, Traced, trace
from gpusim.launch import arguments, recording
from gpusim.launch.kernel import Invocation, Kernel, lowered
from gpusim.lower.program import Program
from gpusim.trace.noted import Noted


@dataclass(frozen=True)
class _Keyed:
    key: Any
    function: Function = field(compare=False)


@functools.lru_cache(maxsize=64)
def _lowered(keyed: _Keyed) -> Program:
    return lowered(keyed.function, pairs_syncs=False)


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
    """Also under `from __future__ import annotations`, which leaves it as text."""
    if isinstance(annotation, str):
        return annotation.strip("'\"").partition("[")[0].rpartition(".")[2] == "Const"
    return annotation is Const


def _seen_by_tracing(given: Given) -> tuple[Any, ...]:
    """An array's form, a number, or else the identity of the object."""
    value = given.value
    if given.is_tensor:
        return given.name, value.dtype.num, value.shape, value.strides, value.flags.writeable
    if type(value) in (bool, int):
        return given.name, type(value), value
    if (type(value) is float or isinstance(value, np.generic)) and not given.is_constant:
        return given.name, type(value), np.asarray(value).tobytes()
    return given.name, id(value)


def _with_arrays(job: Job, arrays: list[NDArray[Any]]) -> Job:
    given = [replace(old, array=new) for old, new in zip(job.arrays, arrays, strict=False)]
    return replace(job, arrays=given + job.arrays[len(given) :])


@dataclass(frozen=True)
class _Repeatable:
    """A launch without its arrays. It stands for any with its key, while `inputs` are unchanged."""

    inputs: Inputs
    job: Job
    function: Function


_REPEATABLE: dict[Hashable, _Repeatable] = {}  # the most recently used is last
_MOST_KEPT = 64
_NO_ARRAY = np.empty(0)


class TracedKernel(Kernel):
    """One in the kernel language. A launch traces it, unless that is sure to change nothing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.code = DeviceCode(function)
        self.name, self.file = function.__name__, self.code.function.__code__.co_filename
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self.constants = frozenset(each.name for each in parameters if _is_const(each.annotation))
        functools.update_wrapper(self, function, updated=())

    def _given(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Given]:
        bound = arguments.match(self.name, self.signature, args, keywords)
        return arguments.flatten(bound, self.constants)

    def prepare(self, call: Invocation) -> tuple[Job, Function]:
        given = self._given(call.args, call.keywords)
        if ARRANGING.get():
            return self._compile(call, given)
        arrays = [each.value for each in given if each.is_tensor]
        setting = (id(self.code), id(call.machine), self.name, call.grid, call.block)
        key = (*setting, call.max_steps, *map(_seen_by_tracing, given))
        with TRACING:
            known = _REPEATABLE.pop(key, None)
            if known and known.inputs.are_unchanged():
                _REPEATABLE[key] = known
                return _with_arrays(known.job, arrays), known.function
            inputs = inputs_of([self.code, *(each.value for each in given if not each.is_tensor)])
        job, function = self._compile(call, given)
        with TRACING:
            if inputs and inputs.are_unchanged():
                bare = _with_arrays(job, [_NO_ARRAY] * len(arrays))
                _REPEATABLE[key] = _Repeatable(inputs, bare, function)
                if len(_REPEATABLE) > _MOST_KEPT:
                    del _REPEATABLE[next(iter(_REPEATABLE))]
        return job, function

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
