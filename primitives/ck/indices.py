"""Multi-indices, and mixed-radix arithmetic that works alike on ints and run-time values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from gpusim.errors import CompileError
from gpusim.layout.integers import Integer, add, as_integer, equals, multiply

type Index = tuple[Integer, ...]
"""One integer for each dim."""

type Condition = Any
"""A `bool`, or a run-time one."""


def as_index(values: Iterable[Integer], role: str, rank: int | None = None) -> Index:
    """`values` as a tuple of `rank` integers. `role` names it in a refusal."""
    if not isinstance(values, Iterable):
        raise CompileError(f"{role} must be a tuple of integers, one for each dim, not {values!r}")
    index = tuple(as_integer(value, f"each item of {role}") for value in values)
    if rank is not None and len(index) != rank:
        raise CompileError(f"{role} {index} has {len(index)} dims, but {rank} are needed")
    return index


def constants(
    values: Iterable[int], role: str, rank: int | None = None, *, least: int = 1
) -> tuple[int, ...]:
    """As `as_index`, for what upstream takes as template arguments."""
    index = as_index(values, role, rank)
    if not all(isinstance(value, int) for value in index):
        raise CompileError(
            f"{role} must be known while tracing: annotate the kernel's argument with gs.Const"
        )
    if any(value < least for value in index):
        raise CompileError(f"{role} {index} must hold no number below {least}")
    return tuple(map(int, index))


def permutation(order: Iterable[int] | None, role: str, rank: int) -> tuple[int, ...]:
    """A checked order of `rank` dims. None stands for 0, 1, 2, ..."""
    if order is None:
        return tuple(range(rank))
    order = constants(order, role, least=0)
    if sorted(order) != list(range(rank)):
        raise CompileError(f"{role} {order} must list each of the {rank} dims once, from 0")
    return order


def divide_exactly(
    lengths: tuple[int, ...], role: str, divisors: tuple[int, ...], divisors_role: str
) -> tuple[int, ...]:
    """`lengths / divisors`, dim by dim. A remainder is refused."""
    for dim, (length, divisor) in enumerate(zip(lengths, divisors, strict=True)):
        if length % divisor:
            raise CompileError(
                f"{divisors_role} {divisors} must divide {role} {lengths}, "
                f"but in dim {dim}, {length} is not a multiple of {divisor}"
            )
    return tuple(length // divisor for length, divisor in zip(lengths, divisors, strict=True))


def to_digits(number: Integer, lengths: Sequence[Integer]) -> Index:
    """Split `number` over `lengths`, last fastest. The first digit never wraps."""
    digits = []
    for length in reversed(lengths[1:]):
        if equals(length, 1):
            digits.append(0)
        else:
            digits.append(number % length)
            number = number // length
    return (number, *reversed(digits)) if lengths else ()


def from_digits(digits: Sequence[Integer], lengths: Sequence[Integer]) -> Integer:
    """The inverse of `to_digits`."""
    number = 0
    for digit, length in zip(digits, lengths, strict=True):
        number = add(multiply(number, length), digit)
    return number


def restore_order(ordered: Sequence[Integer], order: Sequence[int]) -> Index:
    """Put `ordered[i]` back in dim `order[i]`."""
    return tuple(ordered[order.index(dim)] for dim in range(len(order)))


def dot(index: Sequence[Integer], weights: Sequence[Integer]) -> Integer:
    total = 0
    for part, weight in zip(index, weights, strict=True):
        total = add(total, multiply(part, weight))
    return total


def plus(index: Index, step: Index) -> Index:
    return tuple(add(part, delta) for part, delta in zip(index, step, strict=True))


def times(index: Index, scales: Index) -> Index:
    return tuple(multiply(part, scale) for part, scale in zip(index, scales, strict=True))


def along(index: Index, dim: int, distance: Integer) -> Index:
    """`index`, moved along one dim."""
    return (*index[:dim], add(index[dim], distance), *index[dim + 1 :])


def ceil_divide(length: Integer, divisor: int) -> Integer:
    return (length + (divisor - 1)) // divisor


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def both(first: Condition, second: Condition) -> Condition:
    """`first and second` with no branch, and with no instruction if either is known."""
    if isinstance(first, bool):
        return second if first else False
    if isinstance(second, bool):
        return first if second else False
    return first & second


def either(first: Condition, second: Condition) -> Condition:
    """`first or second`, likewise."""
    if isinstance(first, bool):
        return True if first else second
    if isinstance(second, bool):
        return True if second else first
    return first | second
