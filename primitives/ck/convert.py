"""CK's conversions between number types. They differ from `astype` in truncating to bfloat16."""

from __future__ import annotations

import math
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

import gpusim as gs
from gpusim.lang import promotion

type Scalar = Any
"""A number in each thread."""

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_FNUZ = (np.dtype(ml_dtypes.float8_e4m3fnuz), np.dtype(ml_dtypes.float8_e5m2fnuz))
_FNUZ_NAN, _WIDENED_NAN = 0x80, 0x7F800001
_EXPONENT, _DROPPED = 0x7F800000, 0xFFFF


def type_convert(value: Scalar, dtype: DTypeLike) -> Scalar:
    """`value` as `dtype`. Bfloat16 truncates; other floats round to nearest even; fp8 saturates."""
    target, value = promotion.as_dtype(dtype), promotion.as_number(value)
    if isinstance(value, int | float):
        saturates = target.kind in "iu" and abs(value) == math.inf
        if not saturates and (reason := promotion.misfit(value, target)):
            raise gs.CompileError(reason)
    elif value.dtype == target and not value.weak:
        return value
    elif value.dtype in _FNUZ and target == np.float32:
        is_nan = value.view(np.uint8) == _FNUZ_NAN
        return gs.select(is_nan, _WIDENED_NAN, value.astype(target).view(np.uint32)).view(target)
    return float_to_bf16(value) if target == BFLOAT16 else promotion.cast(value, target)


def has_type(value: Scalar) -> bool:
    """False for a Python number, even one that is known only at run time."""
    return not promotion.is_weak(promotion.as_number(value))


def dtype_of(value: Scalar) -> np.dtype[Any]:
    """A Python number alone is int32 or float32."""
    return promotion.alone(value).dtype


def float_to_bf16(
    value: Scalar, rounding: Literal["truncate", "truncate_with_nan", "standard"] = "truncate"
) -> Scalar:
    """The top half of a float32.

    `truncate` turns a NaN whose payload lies in the bottom half into infinity; `truncate_with_nan`
    keeps it a NaN. `standard` does too, and rounds to nearest even.
    """
    if rounding not in ("truncate", "truncate_with_nan", "standard"):
        raise gs.CompileError(
            f"rounding must be 'truncate', 'truncate_with_nan' or 'standard', not {rounding!r}"
        )
    bits = promotion.cast(value, np.dtype(np.float32)).view(np.uint32)
    top = bits >> 16
    if rounding != "truncate":
        finite = (bits + 0x7FFF + (top & 1)) >> 16 if rounding == "standard" else top
        special = gs.select(bits & _DROPPED != 0, top | 1, top)
        top = gs.select(bits & _EXPONENT == _EXPONENT, special, finite)
    return top.astype(np.uint16).view(BFLOAT16)


def bf16_convert_rtn(value: Scalar) -> Scalar:
    """Float32 to bfloat16, rounded to nearest even."""
    return float_to_bf16(value, "standard")
