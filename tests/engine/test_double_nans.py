"""Which NaN float64 arithmetic gives. The results are an H100's."""

import math

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from tests.support import elementwise

SIGNALLING, QUIETED = 0x7FF0000000000001, 0x7FF8000000000001
PLAIN, NEGATIVE, FULL = 0x7FF8000000000000, 0xFFF8000000000000, 0x7FFFFFFFFFFFFFFF
THREE, ONE = 0x4008000000000000, 0x3FF0000000000000


@pytest.mark.parametrize(
    ("function", "operands", "card"),
    [
        (lambda a, b: a + b, (SIGNALLING, NEGATIVE), NEGATIVE),
        (lambda a, b: a - b, (FULL, SIGNALLING), QUIETED),
        (lambda a: -a, (NEGATIVE,), NEGATIVE),
        (abs, (NEGATIVE,), NEGATIVE),
        (abs, (SIGNALLING,), QUIETED),
        (min, (PLAIN, SIGNALLING), QUIETED),
        (math.fmod, (FULL, PLAIN), PLAIN),
        (gs.fma, (NEGATIVE, SIGNALLING, 0xFFFFFFFFFFFFFFFF), QUIETED),
        (gs.fma, (0xFFF0000000000001, THREE, SIGNALLING), QUIETED),
        (math.pow, (SIGNALLING, 0), ONE),
    ],
)
def test_arithmetic_passes_on_the_nan_that_the_card_does(function, operands, card):
    arrays = [np.array([bits], np.uint64).view(np.float64) for bits in operands]
    assert elementwise(function, np.float64, *arrays).view(np.uint64)[0] == card


@pytest.mark.parametrize(
    ("dtype", "card"),
    [(np.float16, [0x7E00, 0xFE00, 0x7EBA]), (ml_dtypes.bfloat16, [0x7FC0, 0xFFC0, 0x7FD7])],
)
def test_a_nan_narrowed_to_16_bits_keeps_its_sign_and_payload(dtype, card):
    nans = np.array([SIGNALLING, NEGATIVE, 0x7FF2EAB4B6C5D9AA], np.uint64).view(np.float64)
    assert elementwise(lambda x: x.astype(dtype), dtype, nans).view(np.uint16).tolist() == card
