"""Subscripts on Python's containers and on captured arrays, whose index may be a run-time value."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.ir.details import Field
from gpusim.lang import allocation, promotion, versions
from gpusim.lang.aliases import choose
from gpusim.lang.functions import select
from gpusim.lang.outside import CAPTURED, write_refusal
from gpusim.lang.scalar import Scalar
from gpusim.lang.slicing import as_index
from gpusim.lang.tensor import Tensor
from gpusim.lang.tracer import current

_MAPPINGS = (dict, MappingProxyType, *versions.FROZEN_DICTS)
_CONTAINERS = (list, tuple, range, *_MAPPINGS)


def items(container: Any) -> Any:
    """What the subscript is applied to."""
    if type(container) is Tensor:
        return container
    if isinstance(container, np.ndarray):
        return _Array(container)
    return _Items(container) if isinstance(container, _CONTAINERS) else container


def _is_run_time(index: Any) -> bool:
    return (
        isinstance(index, Scalar)
        and promotion.kind(index) is not float
        and isinstance(as_index(index), Scalar)
    )


class _Items:
    def __init__(self, container: Any) -> None:
        self.container = container

    def _matches(self, index: Scalar) -> dict[Any, Any]:
        """For each key that `index` may be, whether it is."""
        tracer, container = current(), self.container
        index = as_index(index)
        if isinstance(container, _MAPPINGS):
            matches = {key: index == key for key in container}
            holds, size = promotion.exact(sum(matches.values()) > 0), ""
        else:
            low, high = index.value.bounds
            holds = promotion.within(index.value, (-len(container), len(container) - 1))
            position = select(index < 0, index + len(container), index) if low < 0 else index
            keys = range(len(container) if low < 0 else min(high + 1, len(container)))
            matches, size = {key: position == key for key in keys}, f" of {len(container)} items"
        if not matches:
            raise IndexError(f"the {type(container).__name__} is empty")
        message = ("there is no item ", Field(0), f" in this {type(container).__name__}{size}")
        tracer.check(holds, "out-of-bounds", message, (index.value,))
        return matches

    def __getitem__(self, index: Any) -> Any:
        if not _is_run_time(index):
            return self.container[index]
        matches = self._matches(index)
        conditions = [match.value for match in matches.values()]
        return choose(conditions[:-1], [self.container[key] for key in matches])

    def __setitem__(self, index: Any, value: Any) -> None:
        container = self.container
        tracer, by_threads = current(), _is_run_time(index) or isinstance(value, Scalar)
        if id(container) in (tracer.outside if by_threads else tracer.list_arguments):
            raise write_refusal(container)
        if not _is_run_time(index):
            container[index] = value
            return
        for key, match in self._matches(index).items():
            container[key] = select(match, value, container[key])

    def __delitem__(self, index: Any) -> None:
        del self.container[index]


class _Array:
    """An array that is not an argument. A run-time index reads it from global memory."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        ends = [end for part in parts if isinstance(part, slice) for end in (part.start, part.stop)]
        if not any(isinstance(part, Scalar) for part in (*parts, *ends)):
            return self.array[index]
        return allocation.captured(self.array, CAPTURED)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = value
