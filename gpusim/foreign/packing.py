"""A launch's arguments as the bytes of a kernel's parameters."""

from __future__ import annotations

import ctypes
import dataclasses
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from gpusim.errors import LaunchError
from gpusim.foreign.signatures import Formal
from gpusim.ir import types
from gpusim.ir.types import FLOATS, DType
from gpusim.lang.allocation import array_fault
from gpusim.launch.arguments import as_array
from gpusim.machines.occupancy import round_up

_RAW = (bytes, bytearray, ctypes.Structure, ctypes.Array, ctypes.Union, ctypes._SimpleCData)


@dataclasses.dataclass
class Fields:
    """Bytes, with the arrays whose addresses belong among them."""

    data: bytes = b""
    alignment: int = 1
    arrays: list[tuple[int, str, NDArray[Any]]] = dataclasses.field(default_factory=list)
    # Those of `arrays` that are tables of pointers, each with the pointers that belong in it.
    tables: list[tuple[NDArray[np.uint64], list[Fields]]] = dataclasses.field(default_factory=list)

    def put(self, offset: int, part: Fields) -> None:
        self.data = self.data.ljust(offset, b"\0") + part.data
        self.alignment = max(self.alignment, part.alignment)
        self.arrays += [(offset + at, name, array) for at, name, array in part.arrays]
        self.tables += part.tables


def bytes_of(name: str, array: NDArray[Any]) -> NDArray[np.uint8]:
    """From an array's first element to its last."""
    start, end = byte_bounds(array)
    if array.ctypes.data != start:
        raise LaunchError(f"{name} holds {array.dtype} and runs backwards; pass a copy")
    first = np.atleast_1d(array)[(slice(1),) * max(array.ndim, 1)].ravel().view(np.uint8)
    return np.lib.stride_tricks.as_strided(first, (end - start,), (1,))


def pointer(name: str, array: NDArray[Any]) -> Fields:
    """Elements that a GPU does not compute with, such as records, are addressed as bytes."""
    is_opaque = array.dtype not in types.ALL and array.dtype.isnative and not array.dtype.hasobject
    if is_opaque and not hasattr(array, "mask"):
        array = bytes_of(name, array)
    if fault := array_fault(array):
        raise LaunchError(f"{name} {fault}")
    return Fields(bytes(8), 8, [(0, name, np.asarray(array))])


def _bare_pointer(name: str, array: NDArray[Any]) -> Fields:
    """The kernel gets no strides, so it could not find elements that are not neighbours."""
    steps = [step for step, extent in zip(array.strides, array.shape, strict=True) if extent > 1]
    if steps and array.size and min(steps) != array.itemsize:
        raise LaunchError(
            f"{name} has strides {array.strides}, and the kernel gets only its address; "
            "pass np.ascontiguousarray of it"
        )
    return pointer(name, array)


def _number(name: str, value: Any, dtype: DType, whole_only: bool = False) -> Fields:
    """An integer may be given as signed or unsigned, as in C."""
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            too_large = isinstance(value, int) and value.bit_length() > 1023
            number = np.array(np.inf if too_large else value).astype(dtype)
        if np.isinf(number) and (too_large or not np.isinf(value)):
            raise LaunchError(f"{name} is {value}, which does not fit {dtype}")
        return Fields(number.tobytes(), dtype.itemsize)
    bits = 8 * dtype.itemsize
    if not isinstance(value, int | np.integer | np.bool_):
        raise LaunchError(f"{name} is an integer of {bits} bits, not {value!r}")
    if not -(1 << bits - 1) <= int(value) < 1 << bits - (whole_only and dtype.kind == "i"):
        raise LaunchError(f"{name} is {value}, which does not fit its {bits} bits")
    return Fields((int(value) % (1 << bits)).to_bytes(dtype.itemsize, "little"), dtype.itemsize)


def _members(value: Any) -> Mapping[Any, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return value if isinstance(value, Mapping) else None


def _field(name: str, value: Any) -> Fields:
    """Laid out as C would. A Python number is an `int` or a `float`."""
    value = as_array(name, value)
    if (members := _members(value)) is not None:
        struct = Fields()
        for key, member in members.items():
            part = _field(f"{name}.{key}", member)
            struct.put(round_up(len(struct.data), part.alignment), part)
        struct.put(round_up(len(struct.data) or 1, struct.alignment), Fields())
        return struct
    if isinstance(value, np.ndarray):
        return _bare_pointer(name, value)
    if isinstance(value, np.generic):
        return Fields(value.tobytes(), value.dtype.alignment)
    if isinstance(value, _RAW):
        return Fields(
            bytes(value), 1 if isinstance(value, bytes | bytearray) else ctypes.alignment(value)
        )
    if value is None:
        return Fields(bytes(8), 8)
    for kind, dtype in ((bool, types.U8), (int, types.I32), (float, types.F32)):
        if isinstance(value, kind):
            return _number(name, value, dtype)
    raise LaunchError(f"{name} is a {type(value).__name__}, which a kernel cannot be given")


def _scalar_type(formal: Formal, value: Any) -> DType | None:
    """The number that `value` is to become, if it is one. Newer compilers declare only sizes."""
    declared = formal.declared
    given: DType | None = getattr(value, "dtype", None)
    if not isinstance(value, int | float) and not (
        isinstance(value, np.generic) and given in types.ALL
    ):
        return None
    if formal.number is not None and formal.number.itemsize == declared.size:
        return formal.number
    if declared.is_array:
        return None
    is_real = isinstance(value, float) or given in FLOATS
    if is_real and declared.type_name in ("b16", "u16") and given in types.HALVES:
        return given
    is_untyped = declared.type_name in ("b32", "b64")
    return np.dtype(f"f{declared.size}") if is_real and is_untyped else declared.dtype


def _table(formal: Formal, rows: Sequence[Any]) -> Fields:
    """For a pointer to pointers. The launch fills in their addresses."""
    row_type, table = formal.cpp_type[:-1].strip(), np.zeros(len(rows), np.uint64)
    pointers = [
        argument(dataclasses.replace(formal, name=f"{formal.name}[{i}]", cpp_type=row_type), row)
        for i, row in enumerate(rows)
    ]
    return dataclasses.replace(pointer(formal.name, table), tables=[(table, pointers)])


def argument(formal: Formal, value: Any) -> Fields:
    name, declared = formal.name, formal.declared
    value = as_array(name, value)
    if isinstance(value, np.ndarray):
        if declared.size != 8 or declared.dtype in FLOATS or formal.number is not None:
            raise LaunchError(f"{name} is an array, but that parameter is not a pointer")
        if wanted := formal.expected_instead_of(value.dtype):
            spelt = f"{'ml_dtypes' if wanted == types.BF16 else 'np'}.{wanted}"
            raise LaunchError(
                f"{name} holds {value.dtype}, and the kernel takes {formal.cpp_type}; convert it "
                f"with .astype({spelt}), or reinterpret it with .view({spelt})"
            )
    elif formal.cpp_type.count("*") == 2 and isinstance(value, list | tuple):
        return _table(formal, value)
    elif formal.is_pointer and not (value is None or (isinstance(value, int) and not value)):
        raise LaunchError(
            f"{name} is a pointer, so it takes an array or None, not {reprlib.repr(value)}"
        )
    elif formal.component == types.F32 and isinstance(value, list | tuple):
        value = [float(each) if type(each) is int else each for each in value]
    elif (dtype := _scalar_type(formal, value)) is not None:
        return _number(name, value, dtype, whole_only=formal.number is not None)
    fields = _field(name, value)
    if round_up(len(fields.data), declared.alignment) != round_up(
        declared.size, declared.alignment
    ):
        raise LaunchError(
            f"{name} takes {declared.size} bytes, and this is {len(fields.data)}. Give a struct "
            "as a tuple: arrays for its pointers, and NumPy scalars for all but int and float"
        )
    return fields
