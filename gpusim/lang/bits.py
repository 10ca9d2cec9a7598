"""Packing narrow values into words, and taking words apart."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpusim.errors import CompileError
from gpusim.ir import types
from gpusim.ir.nodes import Value
from gpusim.ir.types import I32, U32
from gpusim.lang import promotion
from gpusim.lang.promotion import as_number, coerce, is_weak, kind
from gpusim.lang.scalar import Scalar
from gpusim.lang.tracer import current


def regroup(values: list[Value], dtype: types.DType) -> list[Value]:
    return current().regroup(values, dtype)


def pack(scalars: Iterable[Any], dtype: Any = np.uint32) -> Any:
    """The bits of narrow values of one type as one of `dtype`, the first in the low bits."""
    values, dtype = [promotion.alone(x) for x in scalars], promotion.as_dtype(dtype)
    if (
        len({v.dtype for v in values}) != 1
        or values[0].dtype.itemsize * len(values) != dtype.itemsize
    ):
        given = ", ".join(value.dtype.name for value in values)
        raise CompileError(f"({given}) are not values of one type that fill a {dtype}")
    return Scalar(regroup(values, dtype)[0])


def unpack(value: Any, dtype: Any) -> tuple[Any, ...]:
    """The bits of `value` as narrower values, from the low bits up."""
    whole, dtype = promotion.alone(value), promotion.as_dtype(dtype)
    if dtype.itemsize > whole.dtype.itemsize:
        raise CompileError(f"a {whole.dtype} cannot be unpacked into the wider {dtype}")
    return tuple(map(Scalar, regroup([whole], dtype)))


def word(x: Any) -> Value:
    """The bits of a 4-byte value."""
    x = as_number(x)
    if is_weak(x) and kind(x) is not float:
        return (
            coerce(x, U32) if promotion.bounds(x)[0] >= 0 else current().view(coerce(x, I32), U32)
        )
    value = promotion.alone(x)
    if value.dtype.itemsize != 4:
        raise CompileError(f"expected a 4-byte value, not {value.dtype}; see gs.pack and astype")
    return current().view(value, U32)


def byte_perm(low: Any, high: Any, selector: Any) -> Any:
    """Four of the eight bytes of two words, as a uint32: nibble i of `selector` picks byte i."""
    tracer = current()
    picks = tracer.compute("and", word(selector), word(0x7777))
    return Scalar(tracer.compute("prmt", word(low), word(high), picks))
