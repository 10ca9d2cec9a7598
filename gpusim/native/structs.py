"""State shared by Python and compiled code, passed as one pointer.

A `Struct` subclass declares its fields by annotation:

| annotation                         | field                                                |
|------------------------------------|------------------------------------------------------|
| `int`, `float`                     | a 64-bit number                                      |
| `Annotated[int, np.int32]`         | a narrower one                                       |
| `NDArray[np.int64]`                | a pointer to a contiguous array, indexed flat        |
| `Annotated[NDArray[np.int32], 8]`  | an array held inline                                 |
| another `Struct`, or `Table[Row]`  | a pointer to one struct, or to an array of them      |

Compiled code sees arrays as bare pointers: no length, no negative indices and no bounds check.
In return a call costs a nanosecond, where passing Numba's arrays costs several apiece.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self, cast, get_args, get_origin
from typing import get_type_hints as type_hints

import numba
import numpy as np
from llvmlite import ir
from numba.core import imputils, types
from numba.core.typing import templates
from numba.extending import intrinsic, models, register_model

_CACHE_LINE = 64
_BYTE_POINTER = ir.IntType(8).as_pointer()


class StructType(types.Type):  # type: ignore[misc]
    """Numba's view of a `Struct`, or with `table` of an array of them."""

    def __init__(self, struct: type[Struct], table: bool = False) -> None:
        self.struct, self.table = struct, table
        super().__init__(f"{struct.__module__}.{struct.__name__}{'[]' * table}")


class Struct:
    """A block of zeroed memory with named fields. It keeps alive what its pointers point to."""

    dtype: ClassVar[np.dtype[np.void]]
    field_types: ClassVar[dict[str, Any]]
    _pointers: ClassVar[dict[str, Any]]  # each with the dtype of its array, or None for a struct

    def __init_subclass__(cls) -> None:
        hints = type_hints(cls, include_extras=True)
        fields = {
            name: _field(hint) for name, hint in hints.items() if get_origin(hint) is not ClassVar
        }
        cls.dtype = _laid_out({name: np.dtype(stored) for name, (stored, _) in fields.items()})
        cls.field_types = {name: seen for name, (_, seen) in fields.items()}
        cls._pointers = {
            name: _NUMPY_TYPES[seen.dtype] if isinstance(seen, types.CPointer) else None
            for name, seen in cls.field_types.items()
            if not (isinstance(seen, types.Number) or cls.dtype[name].shape)
        }

    def __init__(self, **fields: Any) -> None:
        memory, address = _allocate(1, self.dtype)
        self.__dict__.update(_memory=memory, _record=memory[0], _address=address)
        for name, value in fields.items():
            self._write(name, value)

    @property
    def address(self) -> int:
        return int(self.__dict__["_address"])

    @property
    def as_array(self) -> np.ndarray[Any, Any]:
        """The struct's own bytes, as an array of one record."""
        return cast("np.ndarray[Any, Any]", self.__dict__["_memory"])

    def copy(self, **changes: Any) -> Self:
        """Its pointers are to the same arrays and structs."""
        own = self.__dict__
        made = type(self)(**{name: own[name] for name in self._pointers if name in own})
        made.as_array[:] = self.as_array
        for name, value in changes.items():
            made._write(name, value)
        return made

    def _read(self, name: str) -> Any:
        if name not in self.field_types:
            raise AttributeError(name)
        value = self.__dict__["_record"][name]
        return value if value.ndim else value.item()

    def _write(self, name: str, value: Any) -> None:
        own = self.__dict__
        if name in self._pointers:
            element = self._pointers[name]
            if element is not None and not (value.flags.c_contiguous and value.dtype == element):
                raise TypeError(f"{name} takes a contiguous array of {element}")
            own[name], value = value, value.address if element is None else address_of(value)
        own["_record"][name] = value

    # Assigned by name, so that a type checker still rejects a misspelt field.
    locals().update(__getattr__=_read, __setattr__=_write)


class Table[S: Struct]:
    """An array of structs that hold no pointers. Python reaches them as the array `rows`."""

    def __init__(self, struct: type[S], length: int) -> None:
        self.rows, self.address = _allocate(length, struct.dtype)

    def __getitem__(self, index: int) -> S:
        return cast(S, self.rows.view(np.recarray)[index])


def address_of(array: np.ndarray[Any, Any]) -> int:
    return int(array.ctypes.data)


def aligned_zeros(length: int, dtype: Any) -> np.ndarray[Any, Any]:
    """Starting on a line of the host's cache. Pages are touched only when they are used."""
    return _allocate(length, np.dtype(dtype))[0]


def _allocate(length: int, dtype: np.dtype[Any]) -> tuple[np.ndarray[Any, Any], int]:
    raw = np.zeros(length * dtype.itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))
    start = -address % _CACHE_LINE
    return np.ndarray(length, dtype, raw, start), address + start


def _laid_out(fields: dict[str, np.dtype[Any]]) -> np.dtype[np.void]:
    """As in C, except that an array long enough for SIMD starts on a cache line."""
    offsets, end, widest = [], 0, 1
    for field in fields.values():
        alignment = _CACHE_LINE if field.itemsize >= 2 * _CACHE_LINE else field.alignment
        offsets.append(end + -end % alignment)
        end, widest = offsets[-1] + field.itemsize, max(widest, alignment)
    layout: Any = {"names": list(fields), "formats": list(fields.values()), "offsets": offsets}
    return cast(np.dtype[np.void], np.dtype(layout | {"itemsize": end + -end % widest}))


_NUMPY_TYPES = {
    numba.from_dtype(np.dtype(code)): np.dtype(code)
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
}


def _field(hint: Any) -> tuple[Any, Any]:
    """How a field with this annotation is stored, and its type in compiled code."""
    detail = None
    if get_origin(hint) is Annotated:
        hint, detail = get_args(hint)
    if hint in (int, float):
        stored = np.dtype(detail or (np.int64 if hint is int else np.float64))
        return stored, numba.from_dtype(stored)
    if get_origin(hint) is Table:
        return np.int64, StructType(get_args(hint)[0], table=True)
    if isinstance(hint, type) and issubclass(hint, Struct):
        return np.int64, StructType(hint)
    element = get_args(hint)[-1]
    element = np.dtype((get_args(element) or (element,))[0])
    return (element, (detail,)) if detail else np.int64, types.CPointer(numba.from_dtype(element))


@register_model(StructType)
class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: StructType) -> None:
        super().__init__(manager, numba_type, _BYTE_POINTER)


@templates.infer_getattr
class _FieldTyping(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        return None if owner.table else owner.struct.field_types.get(name)


def _field_pointer(builder: Any, owner: StructType, base: Any, name: str, to: Any) -> Any:
    fields: Any = owner.struct.dtype.fields
    return builder.bitcast(builder.gep(base, [ir.IntType(64)(fields[name][1])]), to)


@imputils.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _load_field(context: Any, builder: Any, owner: StructType, base: Any, name: str) -> Any:
    value_type = context.get_value_type(owner.struct.field_types[name])
    if owner.struct.dtype[name].shape:
        return _field_pointer(builder, owner, base, name, value_type)
    return builder.load(_field_pointer(builder, owner, base, name, value_type.as_pointer()))


@imputils.lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    owner, given = signature.args
    value = context.cast(builder, args[1], given, owner.struct.field_types[name])
    builder.store(value, _field_pointer(builder, owner, args[0], name, value.type.as_pointer()))


@templates.infer_global(operator.getitem)
class _RowTyping(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, keywords: Any) -> Any:
        table, index = args
        if isinstance(table, StructType) and table.table and isinstance(index, types.Integer):
            return StructType(table.struct)(table, types.int64)
        return None


@imputils.lower_builtin(operator.getitem, StructType, types.int64)  # type: ignore[untyped-decorator]
def _load_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    size = ir.IntType(64)(signature.args[0].struct.dtype.itemsize)
    return builder.gep(args[0], [builder.mul(args[1], size)])


def pointer_cast(numba_type: Any) -> Callable[[int], Any]:
    """A compiled function that views an address as a pointer of `numba_type`."""

    def cast_address(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(numba_type))

        return numba_type(types.int64), generate

    return cast(Callable[[int], Any], intrinsic(cast_address))


def struct_at[S: Struct](struct: type[S]) -> Callable[[int], S]:
    """A compiled function that views an address as a `struct`."""
    return pointer_cast(StructType(struct))


def array_at(dtype: type[np.generic]) -> Callable[[int], np.ndarray[Any, Any]]:
    """A compiled function that views an address as an array of `dtype`."""
    return pointer_cast(types.CPointer(numba.from_dtype(np.dtype(dtype))))
