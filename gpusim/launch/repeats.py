"""A kernel's launches that were traced lately, for a later one that would trace the same."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.driver.job import Job
from gpusim.ir import types
from gpusim.ir.nodes import Function
from gpusim.lang import heap, purity
from gpusim.lang.allocation import ARRANGING
from gpusim.lang.device_code import DeviceCode
from gpusim.lang.inputs import Inputs, inputs_of
from gpusim.lang.outside import TRACING
from gpusim.lang.trace import Given
from gpusim.launch.kernel import Invocation
from gpusim.layout import Layout, SwizzledLayout

_MOST_KEPT = 32  # for each kernel
_MOST_TABLE_BYTES = 1 << 20  # in one of those
_DEEPEST = 8  # of the tuples and fields that are compared by value
_NUMBERS = frozenset({float, *(dtype.type for dtype in types.ALL)})
_NO_ARRAY = np.empty(0)


def _by_value(thing: Any, depth: int = _DEEPEST) -> Any:
    """Equal for objects that only `is` can tell apart. Any that can change goes by its identity."""
    cls = type(thing)
    if cls in (bool, int, str) or (cls is Layout and thing.is_plain):
        return cls, thing
    if cls in _NUMBERS:
        is_nan = thing != thing  # which `in` finds only by its identity
        return id(thing) if is_nan else (cls, np.asarray(thing).tobytes())
    if depth and cls is tuple:
        return cls, *[_by_value(item, depth - 1) for item in thing]
    if depth and purity.is_compiler(cls.__module__) and heap.is_frozen(cls):
        fields = tuple(heap.attributes(thing).values())
        if cls is SwizzledLayout or cls.__dataclass_params__.eq:
            return cls, _by_value(fields, depth - 1)
    return id(thing)


def _seen_by_tracing(given: Given) -> tuple[Any, ...]:
    value = given.value
    if given.is_tensor:
        return given.name, value.dtype.num, value.shape, value.strides, value.flags.writeable
    return given.name, _by_value(value)


def _with_arrays(job: Job, arrays: list[NDArray[Any]]) -> Job:
    given = [replace(old, array=new) for old, new in zip(job.arrays, arrays, strict=False)]
    return replace(job, arrays=given + job.arrays[len(given) :])


@dataclass(frozen=True)
class _Repeatable:
    """A launch without its arrays."""

    roots: list[Any]  # the kernel's code, and its other arguments
    inputs: Inputs
    job: Job
    function: Function

    def stands_for(self, roots: list[Any]) -> bool:
        """Of a launch with the same key."""
        is_alike = not self.inputs.asks_identity or all(map(operator.is_, roots, self.roots))
        return is_alike and self.inputs.are_unchanged()


class Repeats:
    """It belongs to the kernel, so that what the kernel captures is freed with it."""

    def __init__(self, code: DeviceCode) -> None:
        self._code = code
        self._kept: OrderedDict[Hashable, _Repeatable] = OrderedDict()  # the latest used is last

    def __reduce__(self) -> tuple[Any, ...]:
        return Repeats, (self._code,)

    def recall_or_trace(
        self, call: Invocation, given: list[Given], trace: Callable[[], tuple[Job, Function]]
    ) -> tuple[Job, Function]:
        """What `trace` gives, without calling it if `gpusim.lang.inputs` shows it to be known."""
        if ARRANGING.get():
            return trace()
        arrays = [each.value for each in given if each.is_tensor]
        roots = [self._code, *(each.value for each in given if not each.is_tensor)]
        setting = (id(call.machine), call.grid, call.block, call.max_steps)
        key = (*setting, *map(_seen_by_tracing, given))
        with TRACING:  # throughout, or a thread could set an input, launch and reset it unseen
            known = self._kept.get(key)
            if known and known.stands_for(roots):
                self._kept.move_to_end(key)
                return _with_arrays(known.job, arrays), known.function
            self._kept.pop(key, None)
            inputs = inputs_of(roots)
            job, function = trace()
            bare = _with_arrays(job, [_NO_ARRAY] * len(arrays))
            is_small = sum(each.array.nbytes for each in bare.arrays) <= _MOST_TABLE_BYTES
            if is_small and inputs and inputs.are_unchanged():
                self._kept[key] = _Repeatable(roots, inputs, bare, function)
                if len(self._kept) > _MOST_KEPT:
                    self._kept.popitem(last=False)
        return job, function
