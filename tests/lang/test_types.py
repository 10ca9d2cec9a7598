"""The number types, against NumPy and ml_dtypes wherever a GPU agrees with them."""

import itertools
import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from tests.support import elementwise, line_of

BF16 = ml_dtypes.bfloat16
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FP8 = [
    np.dtype(getattr(ml_dtypes, f"float8_{name}"))
    for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")
]
FLOATS = [np.dtype(t) for t in (np.float16, BF16, np.float32, np.float64)]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(dtype, seed, count=512):
    """Random bits, small numbers and the extremes."""
    random = np.random.default_rng(seed)
    values = random.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype).copy()
    values[::2] = random.integers(-9, 70, count // 2).astype(dtype)
    if dtype in INTEGERS:
        ends = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
        values[:64] = np.array(ends, dtype)[random.integers(0, 4, 64)]
    return values


def assert_same(actual, expected):
    """Bit for bit, but for which NaN."""
    nan = expected != expected
    np.testing.assert_array_equal(actual != actual, nan)
    unsigned = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual[~nan].view(unsigned), expected[~nan].view(unsigned))


def type_of(function, *dtypes):
    found = []

    @gs.kernel
    def probe(*arrays):
        found.append(function(*[array[0] for array in arrays]).dtype)

    probe[1, 1](*(np.ones(1, dtype) for dtype in dtypes), timing=False)
    return found[0]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_operators_are_numpys(dtype):
    a, b = samples(dtype, 0), samples(dtype, 1)
    for name in ("add", "sub", "mul", "and_", "or_", "xor", "lshift", "rshift", "floordiv", "mod"):
        op, right = getattr(operator, name), b
        if name in ("floordiv", "mod"):
            right = np.where(b == 0, 3, b).astype(dtype)
        assert_same(elementwise(op, dtype, a, right), op(a, right))
    for op in (operator.neg, operator.invert, abs):
        assert_same(elementwise(op, dtype, a), op(a))
    for op in COMPARISONS:
        assert_same(elementwise(op, bool, a, b), op(a, b))
    assert_same(elementwise(min, dtype, a, b), np.minimum(a, b))
    assert_same(elementwise(max, dtype, a, b), np.maximum(a, b))
    assert_same(elementwise(lambda x: x**3, dtype, a), a**3)
    assert_same(elementwise(lambda x, y: x ** (y & 7), dtype, a, b), a ** (b & 7))
    assert_same(elementwise(lambda x: x.bit_count(), np.uint8, a), np.bitwise_count(a))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 10, 641, 4096, 65537, 2**31 - 1])
def test_division_by_a_constant_floors(dtype, divisor):
    a = samples(np.dtype(dtype), divisor)
    assert_same(elementwise(lambda x: x // divisor, dtype, a), a // divisor)
    assert_same(elementwise(lambda x: x % divisor, dtype, a), a % divisor)
    small = a & 0x7FFFFFFF
    assert_same(elementwise(lambda x: (x & 0x7FFFFFFF) // divisor, dtype, a), small // divisor)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_operators_are_numpys(dtype):
    a, b = samples(dtype, 2), samples(dtype, 3)
    for op in (operator.add, operator.sub, operator.mul, operator.truediv):
        assert_same(elementwise(op, dtype, a, b), op(a, b))
    wide = np.float64 if dtype == np.float64 else np.float32
    for op in (operator.floordiv, operator.mod):
        expected = op(a.astype(wide), b.astype(wide)).astype(dtype)
        assert_same(elementwise(op, dtype, a, b), expected)
    for op in COMPARISONS:
        assert_same(elementwise(op, bool, a, b), op(a, b))
    for name in ("sqrt", "floor", "ceil", "rint", "trunc", "negative", "absolute", "square"):
        assert_same(elementwise(getattr(np, name), dtype, a), getattr(np, name)(a))
    assert_same(elementwise(np.copysign, dtype, a, b), np.copysign(a, b))


@pytest.mark.parametrize("dtype", FP8 + FLOATS[:2], ids=str)
def test_small_floats_convert_as_ml_dtypes_does_and_fp8_saturates(dtype):
    every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    exact = every.astype(np.float32)
    assert_same(elementwise(np.float32, np.float32, every), exact)
    finite = np.sort(exact[np.isfinite(exact)])
    ties = (finite[1:].astype(np.float64) / 2 + finite[:-1] / 2).astype(np.float32)
    probes = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    assert_same(elementwise(lambda x: x.astype(dtype), dtype, probes), probes.astype(dtype))
    huge = elementwise(lambda x: x.astype(dtype), dtype, np.float32([3.4e38, -3.4e38]))
    limit = finite[-1] if dtype in FP8 else np.inf
    assert huge.astype(np.float32).tolist() == [limit, -limit]


@pytest.mark.parametrize(
    ("source", "dtype", "expected"),
    [
        (np.float64(1 + 2**-11 + 2**-40), np.float16, 1 + 2**-10),
        (np.float64(1 + 2**-8 + 2**-40), BF16, 1 + 2**-7),
        (np.int32(2**30 + 2**22 + 1), BF16, 2**30 + 2**23),
        (np.int64(-(2**60) - 2**52 - 1), BF16, -(2**60) - 2**53),
    ],
)
def test_narrowing_rounds_once(source, dtype, expected):
    assert float(elementwise(lambda x: x.astype(dtype), dtype, np.array([source]))[0]) == expected


def test_conversions_between_all_types_keep_small_numbers():
    for source, target in itertools.product([*INTEGERS, *FLOATS, *FP8, np.dtype(bool)], repeat=2):
        x = np.array([0, 1, 3, 12]).astype(source)
        converted = elementwise(target.type, target, x)
        assert_same(converted, x.astype(np.float32).astype(target))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_floats_truncate_and_saturate_to_integers(dtype):
    limits = np.iinfo(dtype)
    x = np.float32([2.9, -0.9, -2.9, 1e30, -1e30, np.inf])
    expected = [2, 0, max(-2, limits.min), limits.max, limits.min, limits.max]
    assert elementwise(lambda v: v.astype(dtype), dtype, x).tolist() == expected


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_only_fma_fuses(dtype):
    step = 2.0 ** -(ml_dtypes.finfo(dtype).nmant)
    a, b, c = (np.array([x], dtype) for x in (1 + step, 1 - step, -1))
    assert elementwise(lambda a, b, c: a * b + c, dtype, a, b, c)[0] == 0
    fused = elementwise(lambda a, b, c: gs.fma(a, b, c), dtype, a, b, c)
    assert Fraction(float(fused[0])) == -(Fraction(step) ** 2)


def test_half_fma_rounds_once():
    a, b, c = (np.array([x], BF16) for x in (1.5, 1 + 3 * 2**-7, 2.0**-100))
    tie = 1.5 * (1 + 3 * 2**-7)  # which alone would round down, to even
    assert float(elementwise(lambda a, b, c: gs.fma(a, b, c), BF16, a, b, c)[0]) == tie + 2**-8


@pytest.mark.parametrize(
    "name",
    [
        *("exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos"),
        *("atan", "sinh", "cosh", "tanh", "asinh", "atanh", "erf", "erfc", "cbrt", "gamma"),
        *("lgamma", "degrees", "radians", "fabs", "floor", "ceil", "trunc"),
        *("isnan", "isinf", "isfinite"),
    ],
)
def test_math_functions(name):
    function, x = getattr(math, name), np.linspace(0.05, 0.95, 19)
    for dtype, tolerance in ((np.float32, 3e-7), (np.float64, 1e-14)):
        given = x.astype(dtype)
        result = elementwise(function, dtype, given)
        np.testing.assert_allclose(result, [function(v) for v in given.tolist()], tolerance)


def test_bfloat16_has_arithmetic_and_order():
    a, b = np.array([2.5, -5.0], BF16), np.array([2.0, -2.0], BF16)
    assert elementwise(operator.add, BF16, a, b)[0] == 4.5
    assert elementwise(operator.lt, bool, a, b).tolist() == [False, True]


def test_a_literal_takes_the_type_that_it_meets():
    assert str(elementwise(lambda a: a * 0.1, np.float32, np.float32([9]))[0]) == "0.90000004"
    assert elementwise(lambda a: a * 0.1, np.float64, np.float64([9]))[0] == 9 * 0.1


def test_an_argument_keeps_its_precision_until_it_meets_a_type():
    @gs.kernel
    def scale(x, wide, factor, n):
        x[0] *= factor / 3
        wide[0] += n * n

    x, wide = np.float64([7]), np.int64([1])
    scale[1, 1](x, wide, 0.1, 2**31)
    assert (x[0], wide[0]) == (7 * (0.1 / 3), 2**62 + 1)


@pytest.mark.parametrize("dtype", [*FLOATS, *FP8], ids=str)
def test_moves_keep_every_bit(dtype):
    x = np.full(32 * dtype.itemsize, 0xFF, np.uint8)
    x[:: dtype.itemsize] -= np.arange(32, dtype=np.uint8)  # NaNs with payloads
    move = elementwise(
        lambda v: gs.shuffle_xor(v if gs.lane_id() < 99 else -v, 0), dtype, x.view(dtype)
    )
    assert move.tobytes() == x.tobytes()


@pytest.mark.parametrize(
    ("function", "operands", "expected"),
    [
        (operator.add, ("int8", "int32"), "int32"),
        (operator.add, ("uint8", "int16"), "int16"),
        (operator.add, ("uint32", "int64"), "int64"),
        (operator.add, ("int64", "float16"), "float16"),
        (operator.add, ("float16", "float32"), "float32"),
        (operator.add, (FP8[0], BF16), BF16),
        (operator.truediv, ("int32", "int32"), "float32"),
        (operator.truediv, ("int64", "int8"), "float64"),
        (lambda a: a * 0.5, ("int32",), "float32"),
        (lambda a: a * 0.5, ("uint64",), "float64"),
        (lambda a: a + 1, ("uint8",), "uint8"),
        (lambda a: a + gs.thread_idx.x, ("uint32",), "uint32"),
        (operator.rshift, ("uint32", "int32"), "uint32"),
        (operator.and_, ("bool", "bool"), "bool"),
        (operator.and_, ("uint32", "int32"), "uint32"),
        (operator.add, ("bool", "bool"), "int32"),
        (math.sqrt, ("int32",), "float32"),
        (int, ("float32",), "int32"),
    ],
)
def test_result_types(function, operands, expected):
    assert type_of(function, *operands) == np.dtype(expected)


@pytest.mark.parametrize(
    ("function", "operands", "message"),
    [
        (operator.add, ("int32", "uint32"), "astype"),
        (operator.lt, ("int32", "uint64"), "astype"),
        (operator.mul, ("float16", BF16), "astype"),
        (lambda a: a + 300, ("uint8",), "300 does not fit uint8"),
        (lambda a: a * 2654435761, ("int32",), "does not fit int32"),
        (lambda a: a - 1e5, ("float16",), "does not fit float16"),
        (lambda a: a & 1, ("float32",), "need integers"),
        (lambda a: a.view(np.int16), ("float32",), "cannot be viewed"),
        (lambda a: a.astype(np.complex64), ("float32",), "complex64 is not a type"),
        (lambda a: a.astype(ml_dtypes.int4), ("float32",), "int4 is not a type"),
        (np.sort, ("float32",), "np.sort has no run-time form"),
    ],
)
def test_what_could_change_a_value_is_refused(function, operands, message):
    with pytest.raises(gs.CompileError, match=message):
        type_of(function, *operands)


def test_storing_a_float_as_an_integer_needs_astype():
    @gs.kernel
    def halve(x):
        x[0] = x[0] / 2

    with pytest.raises(gs.CompileError, match=r"astype\(np.int32\)") as caught:
        halve[1, 1](np.int32([4]))
    assert line_of(caught.value) == "x[0] = x[0] / 2"


def test_pack_and_unpack_put_the_first_value_in_the_low_bits():
    x = np.arange(8, dtype=np.uint32) * 0x01020304 + 0x8000
    rotated = elementwise(
        lambda v: gs.pack((*gs.unpack(v, np.int8)[1:], np.int8(-1))), np.uint32, x
    )
    assert_same(rotated, x >> 8 | 0xFF000000)
    assert_same(elementwise(lambda v: gs.byte_perm(v, 0, 0x0123), np.uint32, x), x.byteswap())
