"""Logic, shifts, bit fields and moves."""

from __future__ import annotations

from gpusim.ir import types
from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Constant, Value, constant
from gpusim.ir.types import BOOL, I32, U32, U64
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions.integers import signless, unsigned, widened
from gpusim.ptx.instructions.table import BITS, BYTES, INTEGERS, REALS, instruction
from gpusim.ptx.statements import Compound
from gpusim.ptx.symbols import VECTORS

_WORDS = ("s32", "u32", "s64", "u64")
# The selectors of `prmt`'s other modes, for each value of the low two bits.
_PERMUTES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _width(value: Value) -> int:
    return 8 * value.dtype.itemsize


def defined_or_zero(value: Value) -> Value:
    """Compilers pad a word with registers that nothing has written."""
    moved = defined_by(value, "move")
    is_padding = defined_by(moved.args[0] if moved else value, "undefined")
    return constant(value.dtype, 0) if is_padding else value


@instruction("mov")
def _move(e: Emitter) -> None:
    count = VECTORS.get(e.take("v2", "v4"), 1)
    dtype = e.dtype("pred", *BITS, *INTEGERS, *REALS, *BYTES)
    target, source = e.expect(2)
    vector = next((x for x in (target, source) if isinstance(x, Compound) and x.kind == "{"), None)
    if count > 1 or vector is None or len(vector.items) == 1:
        values = [e.read(part, dtype) for part in e.parts(source, count)]
    elif len(vector.items) not in (2, 4) or len(vector.items) > dtype.itemsize:
        raise e.refuse(f"cannot split its type in {len(vector.items)}")
    elif vector is source:
        part = types.UNSIGNED[dtype.itemsize // len(vector.items)]
        values = e.regroup([defined_or_zero(e.read(item, part)) for item in vector.items], dtype)
    else:
        values = e.regroup(
            [e.read(source, dtype)], types.UNSIGNED[dtype.itemsize // len(vector.items)]
        )
    for register, value in zip(e.parts(target, len(values)), values, strict=True):
        e.write(register, value)


@instruction("and", "or", "xor", "not", "cnot")
def _logic(e: Emitter) -> None:
    name, dtype = e.statement.name, e.dtype("pred", *BITS)
    values = e.sources(*[dtype] * (1 if name.endswith("not") else 2))
    values = values if dtype == BOOL else [signless(e, value) for value in values]
    if name == "cnot":
        result = e.op("eq", values[0], 0)
    elif name == "not":
        result = e.op("xor", values[0], 1 if dtype == BOOL else -1)
    else:
        result = e.op(name, *values)
    e.result(e.convert(result, dtype))


def _table(e: Emitter, table: int, inputs: list[Value]) -> Value:
    """The function with this truth table, split on its first input."""
    if not inputs:
        return constant(I32, -table)
    half, first = 1 << len(inputs) - 1, inputs[0]
    ones = (1 << half) - 1
    low, high = table & ones, table >> half
    if low == high:
        return _table(e, low, inputs[1:])
    if high == ones:
        return e.op("or", first, _table(e, low, inputs[1:]))
    if low ^ high == ones:
        return e.op("xor", first, _table(e, low, inputs[1:]))
    changed = e.op("and", first, _table(e, low ^ high, inputs[1:]))
    return e.op("xor", changed, _table(e, low, inputs[1:]))


@instruction("lop3")
def _any_logic(e: Emitter) -> None:
    e.need("b32")
    *inputs, table = e.sources(I32, I32, I32, I32)
    if not isinstance(table, Constant):
        raise e.refuse("needs a constant for its truth table")
    e.result(_table(e, table.bits & 0xFF, inputs))


@instruction("shl", "shr")
def _shift(e: Emitter) -> None:
    dtype = e.dtype(*BITS, *INTEGERS)
    value, count = e.sources(dtype, U32)
    value = signless(e, value) if e.statement.name == "shl" else widened(e, value)
    e.result(e.convert(e.op(e.statement.name, value, e.convert(count, value.dtype)), dtype))


def _limited(e: Emitter, count: Value, mode: str) -> Value:
    return e.op("min", count, 32) if mode == "clamp" else e.op("and", count, 31)


@instruction("shf")
def _funnel_shift(e: Emitter) -> None:
    left, mode, _ = e.need("l", "r") == "l", e.need("clamp", "wrap"), e.need("b32")
    low, high, count = e.sources(U32, U32, U32)
    both, count = e.op("pack", low, high), e.convert(_limited(e, count, mode), U64)
    e.result(e.op("high_half" if left else "low_half", e.op("shl" if left else "shr", both, count)))


@instruction("prmt")
def _permute(e: Emitter) -> None:
    mode, _ = e.take(*_PERMUTES), e.need("b32")
    low, high, selector = e.sources(U32, U32, U32)
    if mode:
        selectors = constant(U64, sum(s << 16 * i for i, s in enumerate(_PERMUTES[mode])))
        at = e.convert(e.op("shl", e.op("and", selector, 3), 4), U64)
        selector = e.op("low_half", e.op("shr", selectors, at))
    e.result(e.op("prmt", defined_or_zero(low), defined_or_zero(high), selector))


def _leading_zeros(e: Emitter, value: Value) -> Value:
    *low, high = (e.op("leading_zeros", word) for word in e.regroup([value], U32))
    return e.op("select", e.op("eq", high, 32), e.op("add", low[0], 32), high) if low else high


@instruction("popc", "clz", "brev")
def _count(e: Emitter) -> None:
    (value,) = e.sources(e.dtype("b32", "b64"))
    if e.statement.name == "popc":
        e.result(e.convert(e.op("popcount", value), U32))
    elif e.statement.name == "clz":
        e.result(_leading_zeros(e, value))
    else:
        words = [e.op("reverse_bits", word) for word in e.regroup([value], U32)]
        e.result(e.regroup(words[::-1], value.dtype)[0])


@instruction("bfind")
def _find_bit(e: Emitter) -> None:
    as_shift = e.take("shiftamt")
    (value,) = e.sources(e.dtype(*_WORDS))
    if value.dtype.kind == "i":
        value = e.op("xor", value, e.op("shr", value, _width(value) - 1))
    zeros = _leading_zeros(e, value)
    if as_shift:
        e.result(e.op("select", e.op("eq", zeros, _width(value)), -1, zeros))
    else:
        e.result(e.op("sub", _width(value) - 1, zeros))


def _low_ones(e: Emitter, count: Value) -> Value:
    return e.op("add", e.op("shl", 1, count), -1)


def _extend_sign(e: Emitter, value: Value, length: Value) -> Value:
    """The low `length` bits of a signed value, which are at most all of them."""
    unused = e.op("sub", _width(value), length)
    return e.op("shr", e.op("shl", value, unused), unused)


@instruction("bfe")
def _extract(e: Emitter) -> None:
    dtype = e.dtype(*_WORDS)
    value, *field = e.sources(dtype, U32, U32)
    start, length = (e.convert(e.op("and", each, 0xFF), dtype) for each in field)
    shifted = e.op("shr", value, start)
    if dtype.kind == "i":
        e.result(_extend_sign(e, shifted, e.op("min", length, _width(value))))
    else:
        e.result(e.op("and", shifted, _low_ones(e, length)))


@instruction("bfi")
def _insert(e: Emitter) -> None:
    dtype = e.dtype("b32", "b64")
    inserted, base, *field = e.sources(dtype, dtype, U32, U32)
    start, length = (e.convert(e.op("and", each, 0xFF), dtype) for each in field)
    mask = e.op("shl", _low_ones(e, length), start)
    kept = e.op("and", defined_or_zero(base), e.op("xor", mask, -1))
    e.result(e.op("or", kept, e.op("and", e.op("shl", inserted, start), mask)))


@instruction("szext")
def _extend(e: Emitter) -> None:
    mode, dtype = e.need("clamp", "wrap"), e.dtype("s32", "u32")
    value, length = e.sources(dtype, U32)
    e.result(_extend_sign(e, value, e.view(_limited(e, length, mode), dtype)))


@instruction("bmsk")
def _mask(e: Emitter) -> None:
    mode, _ = e.need("clamp", "wrap"), e.need("b32")
    start, length = (_limited(e, each, mode) for each in e.sources(U32, U32))
    e.result(e.op("shl", _low_ones(e, length), start))


@instruction("fns")
def _find_nth_set(e: Emitter) -> None:
    """A search by halves, upwards from `base`; or in the mirror image, for a negative offset."""
    e.need("b32")
    mask, base, offset = e.sources(U32, U32, I32)
    down = e.op("lt", offset, 0)
    start = e.op("select", down, e.op("sub", 31, base), base)
    rest = e.op("shr", e.op("select", down, e.op("reverse_bits", mask), mask), start)
    rest = e.op("select", e.op("eq", offset, 0), e.op("and", rest, 1), rest)
    wanted, skipped = unsigned(e, e.op("max", e.op("abs", offset), 1)), e.read(0, U32)
    for step in (16, 8, 4, 2, 1):
        further = e.op("add", skipped, step)
        passed = e.op("popcount", e.op("and", rest, _low_ones(e, further)))
        skipped = e.op("select", e.op("lt", passed, wanted), further, skipped)
    found = e.op("select", down, e.op("sub", base, skipped), e.op("add", base, skipped))
    e.result(e.op("select", e.op("lt", e.op("popcount", rest), wanted), -1, found))
