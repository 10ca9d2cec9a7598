"""Floating-point instructions, against exact rational arithmetic."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from tests.ptx.support import apply

FORMATS = {"f16": (16, 10), "bf16": (16, 7), "f32": (32, 23), "f64": (64, 52)}
REGISTERS = {16: "h", 32: "r", 64: "d"}
ROUNDINGS = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def fields(name):
    bits, mantissa = FORMATS[name]
    return bits, mantissa, 2 ** (bits - mantissa - 2) - 1, (1 << bits - 1) - (1 << mantissa)


def decode(code, name):
    bits, mantissa, bias, _ = fields(name)
    exponent, digits = divmod(code % 2 ** (bits - 1), 2**mantissa)
    size = (digits + 2**mantissa * (exponent > 0)) * Fraction(2) ** (
        max(exponent, 1) - bias - mantissa
    )
    return -size if code >> bits - 1 else size


def encode(x, name, rounding="rn"):
    bits, mantissa, bias, infinity = fields(name)
    exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()
    exponent = max(exponent - (abs(x) < Fraction(2) ** exponent), 1 - bias) if x else 1 - bias
    code = abs(ROUNDINGS[rounding](x / Fraction(2) ** (exponent - mantissa)))
    code += exponent + bias - 1 << mantissa
    overflows = rounding in ("rn", "rm" if x < 0 else "rp")
    return min(code, infinity - (not overflows)) | (x < 0) << bits - 1


def finite(name, seed, count=400):
    """Not zero: small whole numbers, numbers near 1, the ends of the range, and any at all."""
    rng, (bits, mantissa, bias, infinity) = random.Random(seed), fields(name)
    kinds = [
        lambda: encode(Fraction(rng.randint(1, 9)), name),
        lambda: (bias - 3 << mantissa) + rng.getrandbits(mantissa + 3),
        lambda: rng.getrandbits(rng.randint(1, mantissa + 2)) + 1,
        lambda: infinity - 1 - rng.getrandbits(mantissa + 1),
        lambda: rng.randrange(1, infinity),
    ]
    return [rng.choice(kinds)() | rng.getrandbits(1) << bits - 1 for _ in range(count)]


def run(opcode, bits, *columns):
    """Each column is its register's width and its values."""
    named = {f"{REGISTERS[n]}{at}": values for at, (n, values) in enumerate(columns, 1)}
    return apply(
        f"{opcode} %{REGISTERS[bits]}0, %{', %'.join(named)};", f"{REGISTERS[bits]}0", **named
    )


def root(x):
    """Exact, or strictly between the same two floats as the root."""
    scaled = x * 4**1200
    whole = math.isqrt(int(scaled))
    return (whole + Fraction(whole * whole != scaled, 2)) / 2**1200


OPERATIONS = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "fma": (3, lambda a, b, c: a * b + c),
    "rcp": (1, lambda a: 1 / a),
    "sqrt": (1, root),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize("op", OPERATIONS)
def test_arithmetic_rounds_once(op, name, rounding):
    (count, meaning), bits = OPERATIONS[op], FORMATS[name][0]
    columns = [
        [x % 2 ** (bits - (op == "sqrt")) for x in finite(name, seed)] for seed in range(count)
    ]
    exact = [meaning(*(decode(x, name) for x in row)) for row in zip(*columns, strict=True)]
    zero = (rounding == "rm") << bits - 1
    expected = [encode(x, name, rounding) if x else zero for x in exact]
    assert run(f"{op}.{rounding}.{name}", bits, *((bits, c) for c in columns)) == expected


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_packed_halves(name):
    low, high = ([finite(name, seed + shift) for seed in range(3)] for shift in (0, 3))
    packed = [
        (32, [a | b << 16 for a, b in zip(*pair, strict=True)])
        for pair in zip(low, high, strict=True)
    ]
    a, b = (
        [
            encode(decode(x, name) * decode(y, name) + decode(z, name), name)
            for x, y, z in zip(*half, strict=True)
        ]
        for half in (low, high)
    )
    assert run(f"fma.rn.{name}x2", 32, *packed) == [x | y << 16 for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("target", FORMATS)
def test_conversions_to_floats(target, rounding):
    bits, rng = FORMATS[target][0], random.Random(1)
    for source in (name for name in ("f32", "f64") if FORMATS[name][0] > bits):
        codes = finite(source, 5)
        expected = [encode(decode(x, source), target, rounding) for x in codes]
        assert (
            run(f"cvt.{rounding}.{target}.{source}", bits, (FORMATS[source][0], codes)) == expected
        )
    for source in ("s32", "u32", "s64", "u64"):
        n, low = int(source[1:]), -(source[0] == "s") << int(source[1:]) - 1
        numbers = [
            rng.getrandbits(rng.randint(1, n - 1)) * rng.choice([1, -1 if low else 2])
            for _ in range(200)
        ]
        numbers += [low, low + 2**n - 1]
        expected = [encode(Fraction(x), target, rounding) for x in numbers]
        assert run(f"cvt.{rounding}.{target}.{source}", bits, (n, numbers)) == expected


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("source", FORMATS)
def test_conversions_to_integers_saturate(source, rounding):
    codes = finite(source, 6)
    for target in ("s16", "u16", "s32", "u64"):
        n, low = int(target[1:]), -(target[0] == "s") << int(target[1:]) - 1
        whole = [ROUNDINGS[rounding](decode(x, source)) for x in codes]
        expected = [min(max(x, low), low + 2**n - 1) % 2**n for x in whole]
        assert run(f"cvt.{rounding}i.{target}.{source}", n, (FORMATS[source][0], codes)) == expected


def single(opcode, *columns):
    words = [(32, np.array(column, np.float32).view(np.uint32)) for column in columns]
    return np.array(run(opcode, 32, *words), np.uint32).view(np.float32)


TINY, NAN, INF = 1e-40, math.nan, math.inf


@pytest.mark.parametrize(
    ("opcode", "columns", "expected"),
    [
        ("add.ftz.f32", ([TINY, 1.5e-38], [TINY, -1.4e-38]), [0, 0]),
        ("mul.ftz.f32", ([-TINY, 1e-20, 2], [1e30, 1e-20, 3]), [-0.0, 0, 6]),
        ("div.rn.ftz.f32", ([1, 1e-30], [TINY, 1e10]), [INF, 0]),
        ("max.ftz.f32", ([TINY], [-1]), [0]),
        ("add.sat.f32", ([2, -2, NAN, 0.25], [0, 0, 0, 0.25]), [1, 0, 0, 0.5]),
        ("cvt.sat.f32.f32", ([2, -2, NAN],), [1, 0, 0]),
        ("cvt.rpi.ftz.f32.f32", ([TINY, 0.1],), [0, 1]),
        ("min.NaN.f32", ([NAN, 1], [1, 2]), [NAN, 1]),
        ("max.xorsign.abs.f32", ([-3, -3], [2, -4]), [-3, 4]),
        ("copysign.f32", ([-0.0, 1], [2, -3]), [-2, 3]),
        ("div.approx.f32", ([1, 6], [2e38, 3]), [0, 2]),
        ("cvt.rna.tf32.f32", ([1 + 2**-11, 1 + 2**-12],), [1 + 2**-10, 1]),
        ("set.ne.f32.f32", ([NAN, 1, 1], [1, 1, 2]), [0, 0, 1]),
        ("set.neu.f32.f32", ([NAN, 1, 1], [1, 1, 2]), [1, 0, 1]),
        ("set.geu.f32.f32", ([NAN, 1, 1], [1, 1, 2]), [1, 1, 0]),
        ("set.equ.f32.f32", ([NAN, 1, 1], [1, 1, 2]), [1, 1, 0]),
        ("set.num.f32.f32", ([NAN, 1], [1, INF]), [0, 1]),
    ],
)
def test_modifiers(opcode, columns, expected):
    assert list(map(repr, single(opcode, *columns))) == list(map(repr, np.float32(expected)))


@pytest.mark.parametrize("flush", ["", ".ftz"])
def test_estimates(flush):
    x = np.linspace(0.01, 3, 64, dtype=np.float32)
    references = {"ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "sqrt": np.sqrt}
    references |= {"rcp": np.reciprocal, "rsqrt": lambda x: x**-0.5}
    for name, reference in references.items():
        np.testing.assert_allclose(
            single(f"{name}.approx{flush}.f32", x), reference(x.astype(float)), 2e-7
        )


def test_a_product_is_fused_into_its_only_sum_unless_one_names_its_rounding():
    x = int(np.float32(1 + 2**-12).view(np.uint32))
    text = "mul{0}.f32 %r2, %r1, %r1; sub{0}.f32 %r0, %r2, 0f3F800000;"
    fused, apart = (decode(apply(text.format(m), "r0", r1=[x])[0], "f32") for m in ("", ".rn"))
    assert (fused, apart) == (2**-11 + 2**-24, 2**-11)
