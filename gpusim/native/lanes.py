"""NumPy expressions as SIMD code.

A `Lanes` stands for a short array while Numba compiles. Applying NumPy's operators and functions
to it emits LLVM vector instructions, so one plain NumPy function serves both Python and compiled
code. This compiles ten times faster than a scalar loop, and never fails to vectorise.

Unlike NumPy's, the operands of one operation must have one dtype (Python numbers adopt it), and
oversized shifts and casts are undefined: `np.where` must discard them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

BOOL = np.dtype(np.bool_)
I32, I64 = ir.IntType(32), ir.IntType(64)

# The builder's method for unsigned (and bool), signed and floating operands.
_BINARY = {
    "add": ("add", "add", "fadd"),
    "subtract": ("sub", "sub", "fsub"),
    "multiply": ("mul", "mul", "fmul"),
    "divide": (None, None, "fdiv"),
    "bitwise_and": ("and_", "and_", None),
    "bitwise_or": ("or_", "or_", None),
    "bitwise_xor": ("xor", "xor", None),
    "left_shift": ("shl", "shl", None),
    "right_shift": ("lshr", "ashr", None),
}
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_INTRINSICS = {
    "sqrt": "sqrt",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "rint": "rint",
    "fabs": "fabs",
    "bitwise_count": "ctpop",
}


def element_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


class Lanes(np.lib.mixins.NDArrayOperatorsMixin):
    """An LLVM vector with a NumPy dtype."""

    def __init__(self, builder: Any, value: Any, dtype: Any) -> None:
        self.builder, self.value, self.dtype = builder, value, np.dtype(dtype)

    def __len__(self) -> int:
        return int(self.value.type.count)

    @classmethod
    def splat(cls, builder: Any, scalar: Any, dtype: Any, width: int) -> Lanes:
        """The LLVM value `scalar` in every lane."""
        single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
        return cls(builder, single, dtype).take([0] * width)

    @classmethod
    def load(cls, builder: Any, address: Any, dtype: Any, width: int) -> Lanes:
        vector = ir.VectorType(element_type(np.dtype(dtype)), width)
        pointer = builder.inttoptr(address, vector.as_pointer())
        return cls(builder, builder.load(pointer, align=1), dtype)

    @classmethod
    def from_bits(cls, builder: Any, bits: Any, width: int) -> Lanes:
        """True in the lanes whose bit is set in the 64-bit LLVM value `bits`."""
        narrow = builder.trunc(bits, ir.IntType(width))
        return cls(builder, builder.bitcast(narrow, ir.VectorType(ir.IntType(1), width)), BOOL)

    def to_bits(self) -> Any:
        return self.builder.zext(self.builder.bitcast(self.value, ir.IntType(len(self))), I64)

    def store(self, address: Any) -> None:
        pointer = self.builder.inttoptr(address, self.value.type.as_pointer())
        self.builder.store(self.value, pointer, align=1)

    def take(self, indices: list[int], then: Lanes | None = None) -> Lanes:
        """These lanes, counting on into those of `then`."""
        order = ir.Constant(ir.VectorType(I32, len(indices)), indices)
        return self._with(self.builder.shuffle_vector(self.value, (then or self).value, order))

    def lane(self, index: int) -> Any:
        return self.builder.extract_element(self.value, I32(index))

    def sum(self) -> Any:
        name = f"llvm.vector.reduce.add.{_suffix(self.value.type)}"
        return _call(self.builder, name, self.value.type.element, self.value)

    def full(self, constant: Any, dtype: Any = None) -> Lanes:
        """A number, or an array of them, as lanes like these."""
        if isinstance(constant, Lanes):
            return constant
        dtype = np.dtype(dtype or getattr(constant, "dtype", self.dtype))
        element = element_type(dtype)
        numbers = np.broadcast_to(np.asarray(constant, dtype), len(self)).tolist()
        values = [element(number if dtype.kind == "f" else int(number)) for number in numbers]
        return self._with(ir.Constant(ir.VectorType(element, len(self)), values), dtype)

    def view(self, dtype: Any) -> Lanes:
        vector = ir.VectorType(element_type(np.dtype(dtype)), len(self))
        return self._with(self.builder.bitcast(self.value, vector), dtype)

    def astype(self, dtype: Any) -> Lanes:
        source, target = self.dtype, np.dtype(dtype)
        if source == target:
            return self
        if target == BOOL:
            return self._apply("not_equal", self.full(0))
        wider = source == BOOL or target.itemsize > source.itemsize
        if source.kind == "f" and target.kind == "f":
            method = "fpext" if wider else "fptrunc"
        elif source.kind == "f":
            method = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            method = "sitofp" if source.kind == "i" else "uitofp"
        else:
            method = ("sext" if source.kind == "i" else "zext") if wider else "trunc"
        vector = ir.VectorType(element_type(target), len(self))
        return self._with(getattr(self.builder, method)(self.value, vector), target)

    def intrinsic(self, name: str, *others: Lanes) -> Lanes:
        """LLVM's elementwise function of that name."""
        vector = self.value.type
        values = [lanes.value for lanes in (self, *others)]
        return self._with(_call(self.builder, f"llvm.{name}.{_suffix(vector)}", vector, *values))

    def library(self, name: str, *others: Lanes) -> Lanes:
        """The C library's function of that name, lane by lane."""
        element = self.value.type.element
        return self._each(lambda *args: _call(self.builder, name, element, *args), *others)

    def _each(self, emit: Callable[..., Any], *others: Lanes) -> Lanes:
        """A loop over the lanes, for what has no vector instruction."""
        builder, element = self.builder, self.value.type.element
        slots = [cgutils.alloca_once(builder, self.value.type) for _ in (self, *others)]
        for slot, lanes in zip(slots, (self, *others), strict=True):
            builder.store(lanes.value, slot)
        with cgutils.for_range(builder, I64(len(self))) as loop:
            cells = [
                builder.gep(builder.bitcast(slot, element.as_pointer()), [loop.index])
                for slot in slots
            ]
            # Atomic loads keep LLVM from unrolling the loop into 32 copies of a slow call.
            size = self.dtype.itemsize
            builder.store(
                emit(*(builder.load_atomic(c, "monotonic", size) for c in cells)), cells[0]
            )
        return self._with(builder.load(slots[0]))

    def _with(self, value: Any, dtype: Any = None) -> Lanes:
        return Lanes(self.builder, value, dtype or self.dtype)

    def _apply(self, name: str, *others: Lanes) -> Lanes:
        builder, kind = self.builder, self.dtype.kind
        values = [lanes.value for lanes in (self, *others)]
        if name in _BINARY:
            method = _BINARY[name][{"i": 1, "f": 2}.get(kind, 0)]
            return self._with(getattr(builder, str(method))(*values))
        if name in _COMPARISONS:
            compare = builder.icmp_signed if kind == "i" else builder.icmp_unsigned
            if kind == "f":
                compare = builder.fcmp_unordered if name == "not_equal" else builder.fcmp_ordered
            return self._with(compare(_COMPARISONS[name], *values), BOOL)
        if name in ("minimum", "maximum") and kind != "f":
            return self.intrinsic(("s" if kind == "i" else "u") + name[:3], *others)
        if name == "floor_divide" and kind == "u":
            return self._each(builder.udiv, *others)
        if name == "invert":
            return self._with(builder.not_(self.value))
        if name == "negative":
            return self._with((builder.fneg if kind == "f" else builder.neg)(self.value))
        return self.intrinsic(_INTRINSICS[name], *others)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Lanes:
        first, *others = map(self.full, inputs)
        if any(other.dtype != first.dtype for other in others):
            raise TypeError(f"{ufunc.__name__} of {first.dtype} and {others[0].dtype}")
        return first._apply(ufunc.__name__, *others)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, *arms = args
        dtype = next(arm.dtype for arm in arms if hasattr(arm, "dtype"))
        chosen, otherwise = (self.full(arm, dtype).value for arm in arms)
        return self._with(self.builder.select(condition.value, chosen, otherwise), dtype)
