"""A copy atom: one instruction, and the type of the elements that it moves."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from gpusim.errors import CompileError
from gpusim.lang.promotion import as_dtype
from gpusim.layout import Layout
from primitives.cute.casts import upcast
from primitives.cute.operations import (
    CpAsync,
    DefaultCopy,
    LdMatrix,
    Operation,
    StMatrix,
    UniversalCopy,
)


@dataclass(frozen=True, init=False, repr=False)
class CopyAtom:
    """Its layouts map (lane, value) to an element of the block that one instruction moves."""

    op: Operation | DefaultCopy
    dtype: np.dtype[Any]

    def __init__(self, op: Operation | DefaultCopy | type[DefaultCopy], dtype: Any) -> None:
        op = DefaultCopy() if op is DefaultCopy else op
        if not isinstance(op, (Operation, DefaultCopy)):
            raise CompileError(f"an atom takes an operation such as UniversalCopy(128), not {op!r}")
        object.__setattr__(self, "op", op)
        object.__setattr__(self, "dtype", as_dtype(dtype))
        together = self._instruction.ref_bits[1].leaves[0][0]
        if together < self.element_bits:
            raise CompileError(
                f"{op} keeps only {together} bits together, and one {self.dtype} has "
                f"{self.element_bits}"
            )

    @property
    def element_bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def _instruction(self) -> Operation:
        return self.op if isinstance(self.op, Operation) else UniversalCopy(self.element_bits)

    @cached_property
    def layout_src(self) -> Layout:
        return upcast(self._instruction.src_bits, self.element_bits)

    @cached_property
    def layout_dst(self) -> Layout:
        return upcast(self._instruction.dst_bits, self.element_bits)

    @cached_property
    def layout_ref(self) -> Layout:
        return upcast(self._instruction.ref_bits, self.element_bits)

    def __repr__(self) -> str:
        return f"{self.op} on {self.dtype}"


# Upstream's names for the operations.
SM75_U32x1_LDSM_N, SM75_U32x2_LDSM_N, SM75_U32x4_LDSM_N = (LdMatrix(n) for n in (1, 2, 4))
SM75_U16x2_LDSM_T, SM75_U16x4_LDSM_T, SM75_U16x8_LDSM_T = (LdMatrix(n, True) for n in (1, 2, 4))
SM90_U32x1_STSM_N, SM90_U32x2_STSM_N, SM90_U32x4_STSM_N = (StMatrix(n) for n in (1, 2, 4))
SM90_U16x2_STSM_T, SM90_U16x4_STSM_T, SM90_U16x8_STSM_T = (StMatrix(n, True) for n in (1, 2, 4))
SM80_CP_ASYNC_CACHEALWAYS = CpAsync
SM80_CP_ASYNC_CACHEALWAYS_ZFILL = partial(CpAsync, zero_fill=True)


def SM80_CP_ASYNC_CACHEGLOBAL(bits: int) -> NoReturn:  # noqa: N802
    raise CompileError(
        "the form of cp.async that bypasses L1 is not modelled; "
        f"SM80_CP_ASYNC_CACHEALWAYS({bits!r}) moves the same data"
    )
