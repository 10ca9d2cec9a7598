"""The number types. They are NumPy dtypes throughout."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

type DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
BF16: DType = np.dtype(ml_dtypes.bfloat16)
E4M3: DType = np.dtype(ml_dtypes.float8_e4m3fn)
E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)
E4M3_FNUZ: DType = np.dtype(ml_dtypes.float8_e4m3fnuz)
E5M2_FNUZ: DType = np.dtype(ml_dtypes.float8_e5m2fnuz)

NARROW_INTEGERS: tuple[DType, ...] = (I8, U8, I16, U16)
WIDE_INTEGERS: tuple[DType, ...] = (I32, U32, I64, U64)
QUARTERS: tuple[DType, ...] = (E4M3, E5M2, E4M3_FNUZ, E5M2_FNUZ)
HALVES: tuple[DType, ...] = (F16, BF16)
WIDE_FLOATS: tuple[DType, ...] = (F32, F64)

INTEGERS = frozenset(NARROW_INTEGERS + WIDE_INTEGERS)
SMALL_FLOATS = frozenset(QUARTERS + HALVES)
FLOATS = SMALL_FLOATS | frozenset(WIDE_FLOATS)
ALL = INTEGERS | FLOATS | {BOOL}

UNSIGNED: dict[int, DType] = {1: U8, 2: U16, 4: U32, 8: U64}
"""The unsigned integer of each size in bytes."""

SIGNED: dict[int, DType] = {1: I8, 2: I16, 4: I32, 8: I64}

LIMITS: dict[DType, tuple[int, int]] = {
    **{dtype: (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) for dtype in INTEGERS},
    BOOL: (0, 1),
}


def word_count(dtype: DType) -> int:
    """The 32-bit registers that a value takes. A narrow one has its bits zero-extended."""
    return 2 if dtype.itemsize == 8 else 1


def from_bits(bits: int, dtype: DType) -> Any:
    """The NumPy scalar with these bits."""
    return UNSIGNED[dtype.itemsize].type(bits).view(dtype)


def to_bits(scalar: Any) -> int:
    return int(np.asarray(scalar).view(UNSIGNED[scalar.dtype.itemsize]))
