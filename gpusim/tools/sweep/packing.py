"""Sending a function to another process, with its kernels and with its arrays as they lie.

An array that is pickled as usual loses its strides, its alignment and what it overlaps, and with
them its cost.
"""

from __future__ import annotations

import io
import marshal
import operator
import sys
from functools import cache
from types import CodeType, FunctionType
from typing import Any, ForwardRef

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from gpusim.driver.memory import origin_of, whole_of
from gpusim.errors import LaunchError
from gpusim.lang import versions


class _Allocation:
    """A copy of an array's bytes. It is unpickled as an array that owns them."""

    def __init__(self, root: NDArray[Any]) -> None:
        self.root, self.start = root, origin_of(root)
        self.data = np.zeros(np.lib.array_utils.byte_bounds(root)[1] - self.start, np.uint8)
        _view(self.data, True, *self.place_of(root))[...] = root

    def place_of(self, array: NDArray[Any]) -> tuple[Any, ...]:
        return array.shape, array.dtype, array.ctypes.data - self.start, array.strides

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.data,)


def _view(data: Any, writeable: bool, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    array = np.ndarray(shape, dtype, data, offset, strides)
    array.flags.writeable = writeable
    return array


@cache
def _can_be_imported(package: str) -> bool:
    """By a new process. A file that runpy or pytest loaded by its path often cannot."""
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _without_annotations(function: Any) -> FunctionType:
    parts = (function.__globals__, None, function.__defaults__, function.__closure__)
    bare = FunctionType(function.__code__, *parts)
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__kwdefaults__", "__dict__"):
        setattr(bare, name, getattr(function, name))
    return bare


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.allocations: dict[int, _Allocation] = {}
        self.copies: set[int] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):  # cloudpickle drops its file's name, which messages need
            return marshal.loads, (marshal.dumps(thing),)
        if isinstance(thing, ForwardRef):  # it holds all the globals of its module
            return ForwardRef, (thing.__forward_arg__,)
        if versions.is_lazy(thing):
            return operator.getitem, ((thing.resolve(),), 0)
        if isinstance(thing, FunctionType | type):
            try:
                return self._definition(thing)
            except NameError:  # an annotation names what only a type checker imports
                return self._definition(_without_annotations(thing))
        is_plain = type(thing) is np.ndarray and thing.size and not thing.dtype.hasobject
        if not is_plain or id(thing) in self.copies:
            return super().reducer_override(thing)
        root = whole_of(thing)
        if id(root) not in self.allocations:
            self.allocations[id(root)] = _Allocation(root)
        allocation = self.allocations[id(root)]
        self.copies.add(id(allocation.data))
        return _view, (allocation, thing.flags.writeable, *allocation.place_of(thing))

    def _definition(self, thing: Any) -> Any:
        name = str(thing.__module__)
        module, registered = sys.modules.get(name), cloudpickle.list_registry_pickle_by_value()
        if module is None or name in registered or _can_be_imported(name.partition(".")[0]):
            return super().reducer_override(thing)
        cloudpickle.register_pickle_by_value(module)
        try:
            return super().reducer_override(thing)
        finally:
            cloudpickle.unregister_pickle_by_value(module)


def pack(thing: Any, what: str) -> bytes:
    """For `pickle.loads`."""
    file = io.BytesIO()
    try:
        _Pickler(file).dump(thing)
    except Exception as error:  # any object may refuse in its own way
        raise LaunchError(
            f"{what} cannot be sent to a worker ({error}); make that object inside the function"
        ) from error
    return file.getvalue()
