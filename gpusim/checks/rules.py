"""Which bits of an arithmetic result are undefined, from those of its operands.

Operands come as their values `a`, `b`, `c` and the masks of their undefined bits, zero-extended.
"""

from __future__ import annotations

from typing import Any

from gpusim.ir import meanings, types
from gpusim.ir.types import U32, U64
from gpusim.lower.program import Instruction
from gpusim.native.jit import compiled, emitted, inlined
from gpusim.native.lanes import Lanes

WHOLE, KEEP, SELECT, AND, OR, XOR, ADD, MULTIPLY, MULTIPLY_ADD = range(9)
SHIFT_LEFT, SHIFT_RIGHT, PACK, HIGH_HALF, EQUALITY, PRMT, PERM = range(9, 16)

_FOR_ANY_TYPE = {"move": KEEP, "select": SELECT}
_FOR_INTEGERS = {
    "convert": KEEP,
    "low_half": KEEP,
    "high_half": HIGH_HALF,
    "pack": PACK,
    "and": AND,
    "or": OR,
    "xor": XOR,
    "add": ADD,
    "mul": MULTIPLY,
    "mad": MULTIPLY_ADD,
    "shl": SHIFT_LEFT,
    "shr": SHIFT_RIGHT,
    "eq": EQUALITY,
    "ne": EQUALITY,
    "prmt": PRMT,
    "perm": PERM,
}


def rule_of(each: Instruction) -> int:
    if each.op in _FOR_ANY_TYPE or types.FLOATS.intersection(each.types):
        return _FOR_ANY_TYPE.get(each.op, WHOLE)
    return _FOR_INTEGERS.get(each.op, WHOLE)


@emitted
def _permuted(builder: Any, rule: Any, first: Any, second: Any, selector: Any) -> Any:
    """The permutation, applied to masks. The constant bytes that AMD's can give are defined."""
    a, b, picks = (Lanes.splat(builder, x, U64, 1).astype(U32) for x in (first, second, selector))
    amd = meanings.permute_bytes_amd(a, b, picks) ^ meanings.permute_bytes_amd(a & 0, a & 0, picks)
    results = (each.astype(U64).lane(0) for each in (amd, meanings.permute_bytes(a, b, picks)))
    return builder.select(builder.icmp_signed("==", rule, rule.type(PERM)), *results)


@inlined
def _sum(a: int, in_a: int, b: int, in_b: int) -> int:
    """A carry is undefined where the least and the greatest sums differ."""
    return in_a | in_b | ((a & ~in_a) + (b & ~in_b)) ^ ((a | in_a) + (b | in_b))


@inlined
def _product(a: int, in_a: int, b: int, in_b: int) -> int:
    """A defined power of two only shifts. Otherwise bits spread upwards."""
    if in_a and in_b:
        return -1
    factor, mask = (b, in_a) if in_a else (a, in_b)
    shifted = mask * (factor & -factor)
    return shifted | -shifted if factor & factor - 1 else shifted


@inlined
def _shift_right(mask: int, count: int, is_signed: bool) -> int:
    if not 0 <= count < 64:
        return mask >> 63 if is_signed else 0
    return mask >> count if is_signed else mask >> count & (2 << 63 - count) - 1


@compiled
def undefined_bits(
    rule: int, bits: int, is_signed: bool, a: int, in_a: int, b: int, in_b: int, c: int, in_c: int
) -> int:
    """At least one operand has some. `bits` and `is_signed` are of the first operand's type."""
    in_a = in_a << 64 - bits
    in_a = _shift_right(in_a, 64 - bits, is_signed and rule in (KEEP, SHIFT_RIGHT))
    if rule == KEEP:
        return in_a
    if rule == SELECT:
        return in_b | in_c | b ^ c if in_a else in_b if a else in_c
    if rule == AND:
        return in_a & in_b | in_a & b | in_b & a
    if rule == OR:
        return in_a & in_b | in_a & ~b | in_b & ~a
    if rule == XOR:
        return in_a | in_b
    if rule == ADD:
        return _sum(a, in_a, b, in_b)
    if rule == MULTIPLY:
        return _product(a, in_a, b, in_b)
    if rule == MULTIPLY_ADD:
        return _sum(a * b, _product(a, in_a, b, in_b), c, in_c)
    if rule == PACK:
        return in_a | in_b << bits
    if rule == HIGH_HALF:
        return in_a >> (bits >> 1)
    if rule == EQUALITY:
        return 0 if (a ^ b) & ~(in_a | in_b) else -1
    if rule == SHIFT_LEFT and not in_b:
        return in_a << b if 0 <= b < 64 else 0
    if rule == SHIFT_RIGHT and not in_b:
        return _shift_right(in_a, b, is_signed)
    if rule >= PRMT and not in_c:
        return _permuted(rule, in_a, in_b, c)
    return -1
