"""A number in a kernel: one value in each thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim.errors import CompileError
from gpusim.ir import types
from gpusim.ir.congruence import possible_bits
from gpusim.ir.nodes import Constant, Value
from gpusim.ir.types import BOOL, F32, I32, DType
from gpusim.lang.tracer import ACTIVE, current
from gpusim.layout import RuntimeInteger


def _operator(op: str, swapped: bool = False) -> Callable[[Any, Any], Any]:
    def apply(self: Scalar, other: Any, *modulus: Any) -> Any:
        if modulus:
            raise CompileError("pow with a modulus has no run-time form; multiply and % in a loop")
        if not promotion.is_number(other):
            return NotImplemented
        return arithmetic.binary(op, other, self) if swapped else arithmetic.binary(op, self, other)

    return apply


def _operators(op: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _operator(op), _operator(op, swapped=True)


class Scalar(RuntimeInteger):
    """A *weak* one is a Python number that is known only at run time, such as a loop's index.

    It is held at full precision, in whichever type that needs, until it meets a typed value.
    """

    __slots__ = ("_value", "weak")

    def __init__(self, value: Value, weak: bool = False) -> None:
        self._value, self.weak = value, weak

    @property
    def value(self) -> Value:
        return self._value

    @property
    def dtype(self) -> DType:
        dtype = self.value.dtype
        if self.weak and dtype != BOOL:
            return F32 if dtype.kind == "f" else I32
        return dtype

    def astype(self, dtype: Any) -> Scalar:
        """Convert by value: integers wrap, and floats truncate and saturate to integers."""
        return promotion.cast(self, promotion.as_dtype(dtype))

    def view(self, dtype: Any) -> Scalar:
        """The same bits as another type of the same size."""
        source, target = self.dtype, promotion.as_dtype(dtype)
        if source.itemsize != target.itemsize:
            raise CompileError(
                f"{source} has {source.itemsize} bytes and {target} has {target.itemsize}, so one "
                "cannot be viewed as the other; use astype, gs.pack or gs.unpack"
            )
        return Scalar(current().view(promotion.coerce(self, source), target))

    def possible_bits(self) -> int:
        return possible_bits(self.value)

    def widened(self) -> Any:
        if promotion.kind(self) is float:
            raise CompileError(f"a layout takes integers, not {promotion.describe(self)}")
        return self.astype(I32) if self.dtype.itemsize < 4 else self

    def bit_count(self) -> Any:
        return arithmetic.bit_count(self)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("floor_mod")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lshift__, __rlshift__ = _operators("shl")
    __rshift__, __rrshift__ = _operators("shr")
    __lt__, __gt__ = _operators("lt")
    __le__, __ge__ = _operators("le")
    __eq__, __ne__ = _operator("eq"), _operator("ne")

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return arithmetic.unary("neg", self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return arithmetic.unary("abs", self)

    def __invert__(self) -> Any:
        if self.value.dtype == BOOL and not self.weak:
            return self ^ True
        return self ^ (types.LIMITS[self.dtype][1] if self.dtype.kind == "u" else -1)

    def __floor__(self) -> Any:
        return functions.to_integer(self, "floor")

    def __ceil__(self) -> Any:
        return functions.to_integer(self, "ceil")

    def __trunc__(self) -> Any:
        return functions.to_integer(self)

    def __round__(self, digits: None = None) -> Any:
        if digits is not None:
            raise CompileError("a GPU cannot round to decimal digits; scale, round and scale back")
        return functions.to_integer(self, "rint")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return functions.numpy_call(ufunc.__name__, inputs, options, method)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return functions.numpy_call(function.__name__, args, options)

    def _constant(self, advice: str) -> Any:
        if self.weak or not isinstance(self.value, Constant):
            raise CompileError(advice)
        return self.value.number

    def __bool__(self) -> bool:
        return bool(
            self._constant(
                "this branches on a run-time value, which only statements and conditional "
                "expressions of device code can do; mark the function @gs.device if it is not, "
                "and write a match or a comprehension's filter as an if statement"
            )
        )

    def __index__(self) -> int:
        number: int = self._constant(
            "a run-time value is used where a constant is needed; annotate the argument that it "
            "comes from with gs.Const, unroll its loop with gs.unroll, or mark the function that "
            "loops or indexes with it @gs.device"
        )
        return number

    def __float__(self) -> float:
        return float(
            self._constant(
                "a run-time value cannot become a Python float; mark the function that calls "
                "float or math @gs.device, and keep such values in a list or gs.registers"
            )
        )

    def __hash__(self) -> int:
        return hash(self._constant("a run-time value cannot be a key; use a list or a tensor"))

    def __format__(self, spec: str) -> str:
        return text.placeholder(self, spec) if ACTIVE.get() else f"<run-time {self.dtype}>"

    def __repr__(self) -> str:
        return format(self)


class Mixed(Scalar):
    """A typed value on some paths, and a Python number in the threads where `untyped` holds.

    All hold it in that type, so arithmetic that a Python number would survive must be checked.
    """

    __slots__ = ("untyped",)

    def __init__(self, value: Value, untyped: Scalar) -> None:
        super().__init__(value)
        self.untyped = untyped


class Argument(Scalar):
    """A Python number given to the launch, or one worked out from such numbers alone.

    Python itself does that arithmetic. The result becomes a parameter of each type that it meets.
    """

    __slots__ = ("_parameters", "number")

    def __init__(self, number: bool | int | float) -> None:
        self.number, self.weak = number, True
        self._parameters: dict[DType, Value] = {}

    @property
    def value(self) -> Value:
        return self.parameter(promotion.holding_type(self.number))

    def parameter(self, dtype: DType) -> Value:
        if dtype not in self._parameters:
            constant, bounds = promotion.literal(self.number, dtype), None
            if dtype in types.INTEGERS:
                # A coarse range, so that similar arguments share one program.
                power = 16 ** -(-abs(constant.number).bit_length() // 4)
                low, high = types.LIMITS[dtype]
                bounds = (max(low, -power) if constant.number < 0 else 0), min(high, power)
            self._parameters[dtype] = current().parameter(dtype, constant.bits, bounds)
            self._parameters[dtype].congruence = (promotion.common_multiple(self), 0)
        return self._parameters[dtype]


# These build on `Scalar`, and its methods on them.
from gpusim.lang import arithmetic, functions, promotion, text  # noqa: E402
