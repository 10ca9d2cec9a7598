"""Every operation of the language that an H100's results were recorded for, bit for bit."""

import math

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from gpusim.ir.build import fold
from gpusim.ir.nodes import constant
from tests.support import elementwise, recording

CARD = recording("h100/instructions.json")
F32, F16, BF16, I32, U32 = np.float32, np.float16, ml_dtypes.bfloat16, np.int32, np.uint32
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2

# The operands' type, the result's, and the kernel's spelling.
SPELLINGS = {
    "add.rn.f32": (F32, F32, lambda a, b: a + b),
    "mul.rn.f32": (F32, F32, lambda a, b: a * b),
    "div.rn.f32": (F32, F32, lambda a, b: a / b),
    "min.f32": (F32, F32, min),
    "max.f32": (F32, F32, max),
    "div.u32": (U32, U32, lambda a, b: a // b),
    "rem.u32": (U32, U32, lambda a, b: a % b),
    "shl.b32": (U32, U32, lambda a, b: a << b),
    "shr.u32": (U32, U32, lambda a, b: a >> b),
    "shr.s32": (I32, I32, lambda a, b: a >> b),
    "mul.hi.s32": (I32, I32, lambda a, b: a.astype(np.int64) * b >> 32),
    "mul.hi.u32": (U32, U32, lambda a, b: a.astype(np.uint64) * b >> 32),
    "add.rn.f16": (F16, F16, lambda a, b: a + b),
    "mul.rn.f16": (F16, F16, lambda a, b: a * b),
    "max.f16": (F16, F16, max),
    "add.rn.bf16": (BF16, BF16, lambda a, b: a + b),
    "mul.rn.bf16": (BF16, BF16, lambda a, b: a * b),
    "max.bf16": (BF16, BF16, max),
    "cvt.rn.f16.f32": (F32, F16, lambda a: a.astype(F16)),
    "cvt.rn.bf16.f32": (F32, BF16, lambda a: a.astype(BF16)),
    "cvt.rn.satfinite.e4m3x2.f32": (F32, E4M3, lambda a: a.astype(E4M3)),
    "cvt.rn.satfinite.e5m2x2.f32": (F32, E5M2, lambda a: a.astype(E5M2)),
    "cvt.rzi.s32.f32": (F32, I32, lambda a: a.astype(I32)),
    "cvt.rni.s32.f32": (F32, I32, lambda a: np.rint(a).astype(I32)),
    "cvt.rzi.u32.f32": (F32, U32, lambda a: a.astype(U32)),
    "sqrt.rn.f32": (F32, F32, math.sqrt),
    "abs.f32": (F32, F32, abs),
    "neg.f32": (F32, F32, lambda a: -a),
    "cvt.f32.f16": (F16, F32, lambda a: a.astype(F32)),
    "cvt.rn.f32.s32": (I32, F32, lambda a: a.astype(F32)),
    "fma.rn.f32": (F32, F32, lambda a, b, c: gs.fma(a, b, c)),
    "prmt.b32": (U32, U32, lambda a, b, c: gs.nvidia.prmt(a, b, c)),
}
# Division that truncates, and conversion toward zero, have no spelling in the language.
OTHERS = {"ex2.approx.f32", "div.s32", "rem.s32", "cvt.rz.bf16.f32"}


def columns(name, dtype):
    rows = np.array(CARD["scalar"][name], np.uint32)
    if name.startswith(("div.u", "rem.u")):
        rows = rows[rows[:, 1] != 0]  # the language reports these
    unsigned = f"u{np.dtype(dtype).itemsize}"
    return [column.astype(unsigned).view(dtype) for column in rows.T[:-1]], rows[:, -1]


def test_no_recorded_instruction_is_overlooked():
    assert set(CARD["scalar"]) == set(SPELLINGS) | OTHERS


@pytest.mark.parametrize("name", SPELLINGS)
def test_results_match_the_card(name):
    dtype, result_dtype, function = SPELLINGS[name]
    operands, expected = columns(name, dtype)
    result = elementwise(function, result_dtype, *operands)
    np.testing.assert_array_equal(result.view(f"u{result.itemsize}"), expected)


@pytest.mark.parametrize(
    "name", ["add.rn.f32", "div.rn.f32", "min.f32", "shr.s32", "mul.rn.f16", "max.bf16", "prmt.b32"]
)
def test_constants_fold_to_what_the_card_gives(name):
    dtype, op = np.dtype(SPELLINGS[name][0]), name.partition(".")[0]
    for *operands, expected in CARD["scalar"][name]:
        assert fold(op, tuple(constant(dtype, bits) for bits in operands), dtype).bits == expected


@pytest.mark.parametrize(("name", "op"), [("mul.hi.s32", I32), ("mul.hi.u32", U32)])
def test_the_high_multiply_behind_constant_division(name, op):
    dtype = np.dtype(op)
    for a, b, expected in CARD["scalar"][name]:
        assert fold("mul_high", (constant(dtype, a), constant(dtype, b)), dtype).bits == expected


def test_exp2_is_within_its_documented_two_ulps():
    operands, expected = columns("ex2.approx.f32", F32)
    result = elementwise(math.exp2, F32, *operands).view(U32)
    assert np.abs(result.astype(np.int64) - expected).max() <= 2


@pytest.mark.parametrize("mode", ["idx", "up", "down", "xor"])
def test_shuffles_read_the_lanes_that_the_card_does(mode):
    shuffle = getattr(gs, "shuffle" if mode == "idx" else f"shuffle_{mode}")

    @gs.kernel
    def sources(out, operand, width: gs.Const):
        out[gs.thread_idx.x] = shuffle(gs.thread_idx.x, operand, width=width)

    cases = [case for case in CARD["shuffle"] if case["mode"] == mode]
    assert len(cases) == 40
    for case in cases:
        out = np.zeros(32, I32)
        sources[1, 32](out, case["operand"], case["width"])
        assert out.tolist() == case["source_lane"], case


@pytest.mark.parametrize("form", CARD["ldmatrix"])
def test_ldmatrix_matches_the_card_and_stmatrix_undoes_it(form):
    matrices, transpose = int(form[1]), form.endswith("trans")

    @gs.kernel
    def round_trip(held, returned):
        lane = gs.thread_idx.x
        source, target = gs.shared(256, np.uint16), gs.shared(256, np.uint16)
        source.store(8 * lane, [8 * lane + k for k in range(8)])
        gs.barrier()
        values = gs.nvidia.ldmatrix(source, 8 * lane, matrices, transpose)
        held[lane, :] = values
        gs.nvidia.stmatrix(target, 8 * lane, values, transpose)
        gs.barrier()
        if lane < 8 * matrices:
            returned.store(8 * lane, target.load(8 * lane, 8))

    held, returned = np.zeros((32, 2 * matrices), np.uint16), np.zeros(64 * matrices, np.uint16)
    round_trip[1, 32](held, returned)
    assert held.tolist() == CARD["ldmatrix"][form]
    assert returned.tolist() == list(range(64 * matrices))
