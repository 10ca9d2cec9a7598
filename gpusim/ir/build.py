"""Appending instructions, for both front ends and for the passes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeGuard

import numpy as np

from gpusim.ir import conversions, intervals, ops, types
from gpusim.ir.nodes import TRUE, Constant, Instr, Interval, Value, constant
from gpusim.ir.types import BOOL, F32, F64, I32, LIMITS, DType

_CONSTANT = frozenset({Constant})
_DIRECT = frozenset(conversions.DIRECT)


def result_type(op: str, args: tuple[Value, ...]) -> DType:
    if op in ops.COMPARISONS:
        return BOOL
    if op == "pack":
        return types.UNSIGNED[2 * args[0].dtype.itemsize]
    if op in ("low_half", "high_half"):
        return types.UNSIGNED[args[0].dtype.itemsize // 2]
    return args[op == "select"].dtype


def result_bounds(op: str, args: tuple[Value, ...], dtype: DType) -> Interval | None:
    if dtype not in LIMITS or args[-1].dtype not in LIMITS:
        return None
    bounds = intervals.exact(op, [arg.bounds for arg in args])
    return bounds if bounds and intervals.contains(LIMITS[dtype], bounds) else None


def all_constant(values: Iterable[Value]) -> TypeGuard[tuple[Constant, ...]]:
    return _CONSTANT.issuperset(map(type, values))


@lru_cache(maxsize=1 << 14)
def fold(op: str, args: tuple[Constant, ...], dtype: DType) -> Constant:
    """The result of an arithmetic operation on constants."""
    operands = [
        np.array([arg.bits], types.UNSIGNED[arg.dtype.itemsize]).view(
            conversions.carrier(arg.dtype)
        )
        for arg in args
    ]
    with np.errstate(all="ignore"):
        result = ops.evaluate(op, (*(arg.dtype for arg in args), dtype), operands)
    return constant(dtype, types.to_bits(result[0]))


def float_constant(number: float, dtype: DType) -> Constant:
    double = constant(F64, types.to_bits(np.float64(number)))
    return double if dtype == F64 else fold("convert", (double,), dtype)


def defined_by(value: Value, *names: str) -> Instr | None:
    """The instruction that made `value`, if it is one of these operations."""
    source = value.source
    return source if source is not None and source.op in names else None


class Builder:
    """Arithmetic on values. A subclass says where the instructions go."""

    def emit(
        self,
        op: str,
        args: tuple[Value, ...] = (),
        results: tuple[Value, ...] = (),
        detail: Any = None,
        witnesses: tuple[Value, ...] = (),
    ) -> None:
        raise NotImplementedError

    def compute(
        self, op: str, *args: Value, dtype: DType | None = None, bounds: Interval | None = None
    ) -> Value:
        """An arithmetic operation. `bounds` is what the caller knows about the result."""
        dtype = dtype or result_type(op, args)
        if all_constant(args) and ops.ARITHMETIC[op].folds:
            return fold(op, args, dtype)
        result = Value(dtype, bounds or result_bounds(op, args, dtype))
        self.emit(op, args, (result,))
        return result

    def action(self, op: str, *args: Value, dtype: DType, detail: Any = None) -> Value:
        """One of `ops.ACTIONS` that has one result."""
        result = Value(dtype)
        self.emit(op, args, (result,), detail)
        return result

    def view(self, value: Value, dtype: DType) -> Value:
        """The same bits as another type of that size."""
        if value.dtype == dtype:
            return value
        if dtype == BOOL:
            return self.convert(self.view(value, types.U8), BOOL)
        if value.dtype == BOOL:
            return self.view(self.convert(value, types.U8), dtype)
        if isinstance(value, Constant):
            return constant(dtype, value.bits)
        return self.compute("move", value, dtype=dtype)

    def regroup(self, values: Sequence[Value], dtype: DType) -> list[Value]:
        """The same bytes as values of `dtype`. The first of several is in the low bits."""
        parts = [self.view(value, types.UNSIGNED[value.dtype.itemsize]) for value in values]
        while parts[0].dtype.itemsize < dtype.itemsize:
            parts = [self.compute("pack", *parts[i : i + 2]) for i in range(0, len(parts), 2)]
        while parts[0].dtype.itemsize > dtype.itemsize:
            parts = [self.compute(half, p) for p in parts for half in ("low_half", "high_half")]
        return [self.view(part, dtype) for part in parts]

    def negate(self, truth: Value) -> Value:
        return self.compute("xor", truth, TRUE)

    def convert(self, value: Value, dtype: DType) -> Value:
        """By value: integers wrap, floats round to nearest even, floats to integers saturate."""
        source = value.dtype
        if source == dtype:
            return value
        if dtype == BOOL:
            wide = self.convert(value, working_type(source))
            return self.compute("ne", wide, constant(wide.dtype, 0))
        if source in types.INTEGERS and dtype in types.INTEGERS:
            if isinstance(value, Constant):
                return constant(dtype, value.number)
            if source.itemsize == dtype.itemsize:
                return self.view(value, dtype)
        if (source, dtype) in _DIRECT:
            return self.compute("convert", value, dtype=dtype)
        if source.itemsize < 4:
            return self.convert(self.convert(value, F32 if source in types.FLOATS else I32), dtype)
        if dtype in types.FLOATS:
            return self.convert(self._rounding_once(value, dtype), dtype)
        whole = self.convert(value, I32)
        if source in types.FLOATS:
            low, high = (constant(I32, end) for end in LIMITS[dtype])
            whole = self.compute("min", self.compute("max", whole, low), high)
        return self.convert(whole, dtype)

    def _rounding_once(self, integer: Value, small_float: DType) -> Value:
        """An integer as a wide float, on its way to `small_float`."""
        if small_float != types.BF16 or intervals.contains((-(2**24), 2**24), integer.bounds):
            return self.convert(integer, F32)  # inexact only where the small float overflows
        if integer.dtype.itemsize == 8:
            # Float64 may drop the low 11 bits of a large integer: keep them as one sticky bit.
            low, large = constant(integer.dtype, 0x7FF), constant(integer.dtype, 2**52)
            carry = self.compute("add", self.compute("and", integer, low), low)
            kept = constant(integer.dtype, ~0x7FF)
            sticky = self.compute("and", self.compute("or", integer, carry), kept)
            size = self.compute("abs", integer) if integer.dtype.kind == "i" else integer
            integer = self.compute("select", self.compute("lt", size, large), integer, sticky)
        return self.convert(integer, F64)


def working_type(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is done."""
    if dtype in types.QUARTERS:
        return F32
    return I32 if dtype == BOOL or dtype in types.NARROW_INTEGERS else dtype
