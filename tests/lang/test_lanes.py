"""Indices, shuffles, votes, atomics and AMD's lane operations."""

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from tests.support import elementwise

LANES = np.arange(64, dtype=np.int32)


def test_every_thread_of_a_3d_grid_knows_where_it_is(machine):
    @gs.kernel
    def where(out):
        index = (*reversed(list(gs.block_idx)), *reversed(list(gs.thread_idx)))
        out[(*index, slice(None))] = (gs.lane_id(), gs.warp_id(), gs.grid_dim.y, gs.block_dim.z)

    out = np.zeros((4, 3, 2, 3, 5, 7, 4), np.int32)
    where[(2, 3, 4), (7, 5, 3)](out, machine=machine)
    warp, lane = divmod(np.arange(105).reshape(3, 5, 7), machine.warp_size)
    assert (out == np.stack(np.broadcast_arrays(lane, warp, 3, 3), -1)).all()


def test_a_shuffle_reduction(machine):
    def total(v):
        distance = gs.warp_size() // 2
        while distance:
            v += gs.shuffle_down(v, distance)
            distance //= 2
        return v

    lanes = machine.warp_size
    assert elementwise(total, np.int32, LANES[:lanes], machine=machine)[0] == sum(range(lanes))


@pytest.mark.parametrize("dtype", [bool, np.int8, ml_dtypes.bfloat16, np.float32, np.int64])
def test_shuffles_move_any_type(dtype, machine):
    x = (LANES * -3 % 7 - 2).astype(dtype)
    x = x * 2**40 + x if dtype == np.int64 else x
    moved = elementwise(
        lambda v, i: gs.shuffle((v, i), i * 5, width=16)[0], dtype, x, LANES, machine=machine
    )
    np.testing.assert_array_equal(moved, x[LANES // 16 * 16 + LANES * 5 % 16])


def test_wave64_shuffles_cross_the_halves():
    for shuffle, expected in (
        (gs.shuffle_xor, LANES ^ 40),
        (gs.shuffle_up, np.where(LANES < 40, LANES, LANES - 40)),
        (gs.shuffle_down, np.where(LANES < 24, LANES + 40, LANES)),
        (gs.shuffle, LANES * 0 + 40),
    ):
        moved = elementwise(lambda v, move=shuffle: move(v, 40), np.int32, LANES, machine="mi300x")
        np.testing.assert_array_equal(moved, expected)


@pytest.mark.parametrize("space", ["global", "shared"])
@pytest.mark.parametrize(
    ("name", "reference", "dtypes"),
    [
        ("add", np.add, ["int32", "uint64", "float16", ml_dtypes.bfloat16, "float32", "float64"]),
        ("sub", np.subtract, ["uint32", "float32"]),
        ("min", np.minimum, ["int32", "uint32", "int64", "float32"]),
        ("max", np.maximum, ["int32", "uint64", "float64"]),
        ("and", np.bitwise_and, ["int32", "uint64"]),
        ("or", np.bitwise_or, ["uint32"]),
        ("xor", np.bitwise_xor, ["int64"]),
        ("exchange", lambda old, new: new, ["int8", "float16", "float64"]),
    ],
)
def test_atomics_apply_in_turn_and_return_the_old_value(name, reference, dtypes, space, machine):
    @gs.kernel
    def update(cells, operands, olds):
        t = gs.thread_idx.x
        target = cells if space == "global" else gs.shared(3, cells.dtype)
        if t < 3:
            target[t] = cells[t]
        gs.barrier()
        olds[t] = getattr(gs, f"atomic_{name}")(target, t % 3, operands[t])
        gs.barrier()
        if t < 3:
            cells[t] = target[t]

    for dtype in dtypes:
        operands = np.random.default_rng(1).integers(-99, 99, 100).astype(dtype)
        cells, olds = np.array([5, 6, 7], dtype), np.zeros(100, dtype)
        history = np.concatenate([cells, olds])
        for t, operand in enumerate(operands):
            history[t + 3] = reference(history[t], operand)
        update[1, 100](cells, operands, olds, machine=machine)
        np.testing.assert_array_equal(
            np.concatenate([olds[:99], cells[[0]]]), history[[*range(99), 102]]
        )


def on_amd(function, dtype=np.int32):
    return elementwise(function, dtype, LANES + 100, machine="mi300x").tolist()


@pytest.mark.parametrize(
    ("control", "sources"),
    [
        (gs.amd.quad_perm(1, 0, 3, 3), [1, 0, 3, 3, 5, 4, 7, 7]),
        (gs.amd.row_shl(14), [14, 15, None, None]),
        (gs.amd.row_shr(2), [None, None, *range(14), None, None, 16]),
        (gs.amd.row_ror(1), [15, *range(15), 31]),
        (gs.amd.row_newbcast(3), [3] * 16 + [19]),
        (gs.amd.WAVE_SHL, [*range(1, 64), None]),
        (gs.amd.WAVE_ROL, [*range(1, 64), 0]),
        (gs.amd.WAVE_SHR, [None, *range(63)]),
        (gs.amd.WAVE_ROR, [63, *range(63)]),
        (gs.amd.ROW_MIRROR, [*range(15, -1, -1), 31]),
        (gs.amd.ROW_HALF_MIRROR, [*range(7, -1, -1), 15]),
    ],
)
def test_dpp_controls(control, sources):
    for bound_ctrl, missing in ((False, -1), (True, 0)):
        moved = on_amd(lambda v, zero=bound_ctrl: gs.amd.dpp(-1, v, control, bound_ctrl=zero))
        assert moved[: len(sources)] == [missing if s is None else s + 100 for s in sources]


def test_dpp_masks_keep_the_old_value():
    rows = on_amd(lambda v: gs.amd.dpp(-1, v, gs.amd.ROW_BCAST15, row_mask=0xA, bound_ctrl=True))
    assert rows == [-1] * 16 + [115] * 16 + [-1] * 16 + [147] * 16
    banks = on_amd(lambda v: gs.amd.dpp(-1, v, gs.amd.ROW_BCAST31, row_mask=0x4, bank_mask=0x2))
    assert banks == [-1] * 36 + [131] * 4 + [-1] * 24


@pytest.mark.parametrize(
    ("pattern", "sources"),
    [
        (0x041F, [1, 0, 3, 2]),  # swap neighbours
        (0x0038, [1] * 8 + [9]),  # broadcast lane 1 of each eight
        (0x801B, [3, 2, 1, 0, 7]),  # a quad's reverse
        (0xC020, [*range(1, 32), 0, 33]),  # rotate
        (0xC420, [31, 0, 1]),
        (0xE000, [0, 16, 8, 24, 4]),  # FFT
    ],
)
def test_ds_swizzle_modes(pattern, sources):
    assert on_amd(lambda v: gs.amd.ds_swizzle(v, pattern) - 100)[: len(sources)] == sources


def test_ds_bpermute_wraps_and_an_inactive_source_gives_zero():
    moved = on_amd(lambda v: gs.amd.ds_bpermute((v - 37) * 4, v) if v != 100 else -1)
    assert moved == [-1, 0, *range(101, 163)]


def test_perm_selectors():
    picked = on_amd(lambda v: gs.amd.perm(0x04830201, 0x44332211, v - 100), np.uint8)
    assert picked[:15] == [0x11, 0x22, 0x33, 0x44, 1, 2, 0x83, 4, 0, 0, 0, 0, 0, 0xFF, 0xFF]
    assert on_amd(lambda v: gs.amd.perm(0x80000000, 0x8000, v - 100), np.uint8)[8:12] == [
        255,
        0,
        0,
        255,
    ]


def test_buffer_accesses_are_checked_word_by_word():
    @gs.kernel
    def shift(x, y):
        i = gs.thread_idx.x * 4 - 4
        gs.amd.buffer_store(y, i + 4, gs.amd.buffer_load(x, i, 4))

    y = np.full(16, -1, np.int32)
    shift[1, 6](np.arange(1, 7, dtype=np.int32), y[:15], machine="mi300x")
    assert y.tolist() == [0] * 4 + [1, 2, 3, 4, 5, 6] + [0] * 5 + [-1]
