"""The instructions that a copy atom can stand for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

import gpusim as gs
from gpusim.errors import CompileError
from gpusim.layout import AnyLayout, Layout
from gpusim.layout.integers import Integer
from primitives.cute.algebra import coalesce
from primitives.cute.vectors import common_vector, first_vector

At = tuple[int, Integer]
"""Where one instruction's values start in a tensor of the two modes (values, slices)."""


def converted(values: tuple[Any, ...], dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """`values` as `dtype`, by value."""
    return tuple(value if value.dtype == dtype else value.astype(dtype) for value in values)


class Operation(ABC):
    """One instruction. Its layouts map (lane, bit) to a bit of the block that the lanes move."""

    zero_fill = False

    @property
    @abstractmethod
    def src_bits(self) -> Layout:
        """The bits that each lane's source operand names."""

    @property
    def dst_bits(self) -> Layout:
        """The bits that each lane's destination operand names."""
        return self.src_bits

    @property
    def ref_bits(self) -> Layout:
        """The side that a tiled copy's thread and value layouts describe."""
        return self.dst_bits

    @abstractmethod
    def fits(self, src: AnyLayout, dst: AnyLayout) -> bool:
        """Whether one instruction's values are adjacent in memory wherever they have to be."""

    @abstractmethod
    def issue(self, src: gs.Tensor, dst: gs.Tensor, src_at: At, dst_at: At) -> None:
        """Issue the instruction once."""

    def issue_or_zero(self, src: gs.Tensor, dst: gs.Tensor, at: At, enabled: Any) -> None:
        """Issue it where `enabled`, and elsewhere write zeros and read nothing."""
        raise CompileError(f"{self} cannot fill with zeros; clear the destination first")


@dataclass(frozen=True)
class UniversalCopy(Operation):
    """One thread loads `bits` adjacent bits and stores them."""

    bits: int

    def __post_init__(self) -> None:
        if self.bits not in self.widths:
            raise CompileError(
                f"{type(self).__name__} moves {', '.join(map(str, self.widths))} bits, "
                f"not {self.bits!r}"
            )

    @property
    def widths(self) -> tuple[int, ...]:
        return 8, 16, 32, 64, 128

    @property
    def src_bits(self) -> Layout:
        return Layout((1, self.bits), (0, 1))

    def fits(self, src: AnyLayout, dst: AnyLayout) -> bool:
        return common_vector(src, dst, src.size) is not None

    def count(self, tensor: gs.Tensor) -> int:
        return int(self.bits // (8 * tensor.dtype.itemsize))

    def issue(self, src: gs.Tensor, dst: gs.Tensor, src_at: At, dst_at: At) -> None:
        dst.store(dst_at, converted(src.load(src_at, self.count(src)), dst.dtype))

    @gs.device
    def issue_or_zero(self, src: gs.Tensor, dst: gs.Tensor, at: At, enabled: Any) -> None:
        if src.space != "register":
            values = src.load(at, self.count(src), where=enabled)
        else:
            values = (src.dtype.type(0),) * self.count(src)
            if enabled:
                values = src.load(at, self.count(src))
        dst.store(at, converted(values, dst.dtype))


@dataclass(frozen=True)
class DefaultCopy:
    """No fixed instruction: `copy` picks the widest vector that the layouts allow."""


@dataclass(frozen=True)
class CpAsync(UniversalCopy):
    """NVIDIA's `cp.async`: global to shared memory, done only after a fence and a wait.

    With `zero_fill`, a false predicate writes zeros, where otherwise it writes nothing.
    """

    zero_fill: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        return 32, 64, 128

    def issue(self, src: gs.Tensor, dst: gs.Tensor, src_at: At, dst_at: At) -> None:
        gs.nvidia.cp_async(dst, dst_at, src, src_at, self.count(src))

    def issue_or_zero(self, src: gs.Tensor, dst: gs.Tensor, at: At, enabled: Any) -> None:
        gs.nvidia.cp_async(dst, at, src, at, self.count(src), where=enabled)


@dataclass(frozen=True)
class _MatrixCopy(Operation):
    """A warp moves 8x8 matrices of 16-bit units between rows in shared memory and registers."""

    matrices: int = 4
    transpose: bool = False

    def __post_init__(self) -> None:
        if self.matrices not in (1, 2, 4):
            raise CompileError(f"a warp moves 1, 2 or 4 matrices at once, not {self.matrices!r}")

    @property
    def row_bits(self) -> Layout:
        """Each of the first lanes addresses a row of 128 bits. The other lanes repeat them."""
        rows = 8 * self.matrices
        return coalesce(Layout(((rows, 32 // rows), 128), ((128, 0), 1)), (1, 1))

    @property
    def register_bits(self) -> Layout:
        """Each lane holds two units of each matrix: of one row, or transposed, of one column."""
        if self.transpose:
            layout = Layout(((4, 8), (16, 2, self.matrices)), ((256, 16), (1, 128, 1024)))
        else:
            layout = Layout((32, (32, self.matrices)), (32, (1, 1024)))
        return coalesce(layout, (1, 1))

    @property
    def ref_bits(self) -> Layout:
        return self.register_bits


def _linear_index(tensor: gs.Tensor, at: At) -> Integer:
    return at[0] + tensor.shape[0] * at[1]


def _is_row(values: AnyLayout) -> bool:
    return first_vector(values, values.size) == Layout(values.size)


@dataclass(frozen=True)
class LdMatrix(_MatrixCopy):
    """NVIDIA's `ldmatrix`: shared memory to registers."""

    @property
    def src_bits(self) -> Layout:
        return self.row_bits

    @property
    def dst_bits(self) -> Layout:
        return self.register_bits

    def fits(self, src: AnyLayout, dst: AnyLayout) -> bool:
        return _is_row(src)

    def issue(self, src: gs.Tensor, dst: gs.Tensor, src_at: At, dst_at: At) -> None:
        values = gs.nvidia.ldmatrix(src, src_at, self.matrices, self.transpose)
        first = _linear_index(dst, dst_at)
        for n, value in enumerate(converted(values, dst.dtype)):
            dst.linear[first + n] = value


@dataclass(frozen=True)
class StMatrix(_MatrixCopy):
    """NVIDIA's `stmatrix`: registers to shared memory."""

    @property
    def src_bits(self) -> Layout:
        return self.register_bits

    @property
    def dst_bits(self) -> Layout:
        return self.row_bits

    def fits(self, src: AnyLayout, dst: AnyLayout) -> bool:
        return _is_row(dst)

    def issue(self, src: gs.Tensor, dst: gs.Tensor, src_at: At, dst_at: At) -> None:
        first, count = _linear_index(src, src_at), 4 * self.matrices // dst.dtype.itemsize
        values = tuple(src.linear[first + n] for n in range(count))
        gs.nvidia.stmatrix(dst, dst_at, converted(values, dst.dtype), self.transpose)
