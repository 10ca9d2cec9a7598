from functools import partial

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from primitives import ck, ck_tile
from tests.primitives.ck.support import for_each, results

DTYPES = {
    "fp32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fnuz,
    "bf8": ml_dtypes.float8_e5m2fnuz,
}
EXPLICIT = {
    "bf16_convert_rtn": ck.bf16_convert_rtn,
    "float_to_bf16_raw, mode standard": partial(ck_tile.float_to_bf16, rounding="standard"),
    "float_to_bf16_raw, mode truncate_with_nan": partial(
        ck_tile.float_to_bf16, rounding="truncate_with_nan"
    ),
}
CASES = results("type_convert")


@gs.kernel
def convert(function, src, dst):
    dst[gs.thread_idx.x] = function(src[gs.thread_idx.x])


def from_bits(bits, name):
    dtype = np.dtype(DTYPES[name])
    return np.array(bits, f"u{dtype.itemsize}").view(dtype)


def converted(case):
    library = {"ck": ck, "ck_tile": ck_tile}[case["library"]]
    function = EXPLICIT.get(
        case["function"], partial(library.type_convert, dtype=DTYPES[case["to"]])
    )
    src = from_bits(case["in_bits"], case["from"])
    dst = np.zeros(len(src), DTYPES[case["to"]])
    convert[1, len(src)](function, src, dst, machine="mi300x")
    return dst, dst.view(f"u{dst.itemsize}")


def is_integer_cast(case):
    return (case["library"], case["from"], case["to"]) == ("ck_tile", "fp16", "bf16")


@for_each([case for case in CASES if not is_integer_cast(case)])
def test_matches_upstream(case):
    values, bits = converted(case)
    expected = np.array(case["out_bits"])
    if case["to"] == "fp16":  # a NaN takes the card's payload, not a host compiler's
        is_nan = np.isnan(from_bits(expected, case["to"]))
        assert np.isnan(values[is_nan]).all()
        bits, expected = bits[~is_nan], expected[~is_nan]
    assert bits.tolist() == expected.tolist()


def test_fp16_to_bf16_converts_by_value_as_classic_ck_does():
    classic, tile = (case for case in CASES if (case["from"], case["to"]) == ("fp16", "bf16"))
    assert is_integer_cast(tile)
    assert converted(tile)[1].tolist() == classic["out_bits"] != tile["out_bits"]


def test_an_unknown_rounding_is_refused():
    with pytest.raises(gs.CompileError, match="not 'up'"):
        ck_tile.float_to_bf16(1.0, "up")
