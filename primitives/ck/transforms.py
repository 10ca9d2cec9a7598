"""Coordinate transforms. Each maps an upper index, which users see, to a lower one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import gpusim as gs
from gpusim.layout.integers import Integer, add, equals
from primitives.ck.indices import Condition, Index, as_index, both, dot, from_digits, to_digits


@dataclass(frozen=True)
class Transform(ABC):
    upper_lengths: Index

    @property
    def lower_rank(self) -> int:
        return 1

    @abstractmethod
    def calculate_lower_index(self, upper: Index) -> Index: ...

    def is_valid(self, upper: Index) -> Condition:
        """Whether `upper` names an element. Only padding does not."""
        return True


@dataclass(frozen=True)
class Slice(Transform):
    begin: Integer

    def calculate_lower_index(self, upper: Index) -> Index:
        return (add(upper[0], self.begin),)


@dataclass(frozen=True)
class Pad(Transform):
    """Elements lie in `begin <= upper < end`. A side that is None is not padded, nor tested."""

    begin: Integer | None
    end: Integer | None

    def calculate_lower_index(self, upper: Index) -> Index:
        return upper if self.begin is None else (upper[0] - self.begin,)

    def is_valid(self, upper: Index) -> Condition:
        return both(
            self.begin is None or upper[0] >= self.begin, self.end is None or upper[0] < self.end
        )


@dataclass(frozen=True)
class Merge(Transform):
    lower_lengths: Index

    @property
    def lower_rank(self) -> int:
        return len(self.lower_lengths)

    def calculate_lower_index(self, upper: Index) -> Index:
        return to_digits(upper[0], self.lower_lengths)


@dataclass(frozen=True)
class Unmerge(Transform):
    def calculate_lower_index(self, upper: Index) -> Index:
        return (from_digits(upper, self.upper_lengths),)


@dataclass(frozen=True)
class Embed(Transform):
    coefficients: Index

    def calculate_lower_index(self, upper: Index) -> Index:
        return (dot(upper, self.coefficients),)


@dataclass(frozen=True)
class Xor(Transform):
    with_modulo: bool

    @property
    def lower_rank(self) -> int:
        return 2

    def calculate_lower_index(self, upper: Index) -> Index:
        row, column = upper
        return row, column ^ (row % self.upper_lengths[1] if self.with_modulo else row)


@dataclass(frozen=True)
class Freeze(Transform):
    index: Integer

    def calculate_lower_index(self, upper: Index) -> Index:
        return (self.index,)


def as_lengths(lengths: Sequence[Integer], role: str, rank: int | None = None) -> Index:
    """`lengths`, which may be run-time values, as a tuple with no negative item."""
    checked = as_index(lengths, role, rank)
    if any(isinstance(length, int) and length < 0 for length in checked):
        raise gs.CompileError(f"{role} {checked} cannot be negative")
    return checked


def make_pass_through_transform(length: Integer) -> Transform:
    """`lower = upper`."""
    return Slice(as_lengths([length], "a pass-through's length"), 0)


def make_slice_transform(length: Integer, begin: Integer, end: Integer) -> Transform:
    """`lower = upper + begin`. A slice may overhang `length`."""
    _, begin, end = as_index([length, begin, end], "a slice's length, begin and end")
    return Slice(as_lengths([end - begin], "a slice's end less its begin"), begin)


def make_pad_transform(length: Integer, left: Integer, right: Integer) -> Transform:
    """`lower = upper - left`, with invalid elements on both sides."""
    length, left, right = as_lengths([length, left, right], "a pad's length, left and right")
    return Pad((left + length + right,), left, left + length)


def make_left_pad_transform(length: Integer, left: Integer) -> Transform:
    length, left = as_lengths([length, left], "a left pad's length and left")
    return Pad((left + length,), left, None)


def make_right_pad_transform(length: Integer, right: Integer) -> Transform:
    length, right = as_lengths([length, right], "a right pad's length and right")
    return Pad((length + right,), None, length)


def make_merge_transform(lower_lengths: Sequence[Integer]) -> Transform:
    """Several lower dims seen as one, the last fastest."""
    lengths = as_lengths(lower_lengths, "a merge's lengths")
    if not lengths or any(equals(length, 0) for length in lengths[1:]):
        raise gs.CompileError(f"cannot merge the lengths {lengths}: they hold no element")
    return Merge((prod(lengths),), lengths)


def make_unmerge_transform(upper_lengths: Sequence[Integer]) -> Transform:
    """One lower dim seen as several, the last fastest."""
    return Unmerge(as_lengths(upper_lengths, "an unmerge's lengths"))


def make_embed_transform(
    upper_lengths: Sequence[Integer], coefficients: Sequence[Integer]
) -> Transform:
    """`lower = sum(upper * coefficients)`, as in a convolution's sliding window."""
    lengths = as_lengths(upper_lengths, "an embed's lengths")
    return Embed(lengths, as_index(coefficients, "an embed's coefficients", len(lengths)))


def make_xor_transform(lengths: Sequence[Integer]) -> Transform:
    """`(row, column ^ row)`."""
    return Xor(as_lengths(lengths, "an xor's lengths", 2), with_modulo=False)


def make_xor_with_modulo_transform(lengths: Sequence[Integer]) -> Transform:
    """`(row, column ^ (row % columns))`, which spreads a column over the shared-memory banks."""
    checked = as_lengths(lengths, "an xor's lengths", 2)
    if equals(checked[1], 0):
        raise gs.CompileError(f"an xor's lengths {checked} must have at least one column")
    return Xor(checked, with_modulo=True)


def make_freeze_transform(index: Integer) -> Transform:
    """A lower dim fixed at `index`. It has no upper dim."""
    return Freeze((), *as_index([index], "a freeze's index"))
