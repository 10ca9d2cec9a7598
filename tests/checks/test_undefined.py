"""Undefined values that reach an effect, beside the same ones being safely discarded."""

import numpy as np
import pytest

import gpusim as gs
from tests.checks.twins import AMD, NVIDIA, Suite, X, global_thread

SUITE = Suite()
UNWRITTEN, INACTIVE = "uninitialized", "inactive-lane"


@gs.device
def padded(x, count, dtype=np.int32):
    """64 shared elements, of which the first `count` are those of `x`."""
    tile, t = gs.shared(64, dtype), gs.thread_idx.x
    if t < count:
        tile[t] = x[t].astype(dtype)
    gs.barrier()
    return tile


@SUITE.add(UNWRITTEN, 2, 8, [28, 77], "slots[7], which is unwritten when thread 0 of block 1")
def sum_with_no_tail_guard(x, y, flags, fixed):
    slots, total = gs.shared(8, np.int32), 0
    if global_thread() < 15:
        slots[gs.thread_idx.x] = x[global_thread()]
    gs.barrier()
    if gs.thread_idx.x == 0:
        for k in range(8):
            if not fixed or 8 * gs.block_idx.x + k < 15:
                total += slots[k]  # other
        y[gs.block_idx.x] = total  # bug


@SUITE.add(UNWRITTEN, 1, 32, np.where(X[:32] < 20, 3 * X[:32], -1), "tile[20]")
def padding_that_a_select_discards(x, y, flags, fixed):
    t = gs.thread_idx.x
    value = padded(x, 20)[t] * 3  # other
    y[t] = gs.select(t < (20 if fixed else 21), value, -1)  # bug


@SUITE.add(UNWRITTEN, 1, 32, X[:20], "stores an undefined value in y[20]")
def padding_through_shared_memory(x, y, flags, fixed):
    t, second = gs.thread_idx.x, gs.shared(32, np.int32)
    second[31 - t] = padded(x, 20)[t]  # other
    gs.barrier()
    y.store(t, (second[31 - t],), t < 20 or not fixed)  # bug


@SUITE.add(UNWRITTEN, 1, 32, X[:20], "tile[20]")
def zero_times_a_float_could_be_nan(x, y, flags, fixed):
    t = gs.thread_idx.x
    tile = padded(x, 20, np.int32 if fixed else np.float32)
    y[t] = (tile[t] * (t < 20).astype(tile.dtype)).astype(np.int32)  # bug # other


@SUITE.add(UNWRITTEN, 1, 32, X[:20], "makes an address")
def undefined_index(x, y, flags, fixed):
    t = gs.thread_idx.x
    index = padded(x, 20)[t]  # other
    y[t] = x.load(index, 1, t < 20 or not fixed)[0]  # bug


@SUITE.add(UNWRITTEN, 1, 32, X[:19], "makes an address")
def undefined_index_that_is_out_of_bounds(x, y, flags, fixed):
    t = gs.thread_idx.x
    index = padded(x, 20)[t + 1] - 1  # other
    if t < 19 or not fixed:
        y[t] = x[index]  # bug


@SUITE.add(UNWRITTEN, 1, 32, (X[:32] > 9) & (X[:32] < 20), "tests an undefined value")
def undefined_branch(x, y, flags, fixed):
    t = gs.thread_idx.x
    value = padded(x, 20)[t]  # other
    if value > 9 and (t < 20 or not fixed):  # bug
        y[t] = 1


@SUITE.add(UNWRITTEN, 1, 32, 0, "tests an undefined value")
def undefined_assertion(x, y, flags, fixed):
    value = padded(x, 32 if fixed else 20)[gs.thread_idx.x]  # other
    assert value < 100  # bug


@SUITE.add(UNWRITTEN, 1, 32, X[:20].sum(), "stores an undefined value in y[0]")
def undefined_operand_of_an_atomic(x, y, flags, fixed):
    value = padded(x, 20)[gs.thread_idx.x]  # other
    gs.atomic_add(y, 0, value if gs.thread_idx.x < 20 or not fixed else 0)  # bug


@SUITE.add(UNWRITTEN, 1, 32, 32, "counter[0]")
def counter_that_is_never_zeroed(x, y, flags, fixed):
    counter = gs.shared(1, np.int32)
    if fixed:
        gs.atomic_store(counter, 0, 0)
    gs.barrier()
    gs.atomic_add(counter, 0, 1)  # other
    gs.barrier()
    y[0] = counter[0]  # bug


@SUITE.add(UNWRITTEN, 2, 1, [5, 5], "block 1")
def what_an_earlier_block_left(x, y, flags, fixed):
    kept = gs.shared(1, np.int32)
    if gs.block_idx.x == 0 or fixed:
        kept[0] = 5
    y[gs.block_idx.x] = kept[0]  # bug # other


@SUITE.add(UNWRITTEN, 1, 32, X[:32], "registers made")
def accumulator_that_is_never_cleared(x, y, flags, fixed):
    total = gs.registers(2, np.int32)  # other
    if fixed:
        total[1] = 0
    total[1] += x[gs.thread_idx.x]
    y[gs.thread_idx.x] = total[1]  # bug


@SUITE.add(UNWRITTEN, 1, 32, X[:16], "registers made")
def register_written_in_one_branch(x, y, flags, fixed):
    t, held = gs.thread_idx.x, gs.registers(1, np.int32)  # other
    if t < 16:
        held[0] = x[t]
    if t < (16 if fixed else 17):
        y[t] = held[0]  # bug


@SUITE.add(UNWRITTEN, 1, 32, X[:32] % 3, "table[3]")
def register_tensor_with_a_run_time_index(x, y, flags, fixed):
    t, table = gs.thread_idx.x, gs.registers(4, np.int32)
    for k in range(3):
        table[k] = k
    value = table[x[t] % (3 if fixed else 4)]  # other
    y[t] = value  # bug


@SUITE.add(UNWRITTEN, 1, 4, 3, "tile[3]")
def vector_with_an_unwritten_element(x, y, flags, fixed):
    values = padded(x, 3).load(0, 4)  # other
    y[0] = sum(values[: 3 if fixed else 4])  # bug


@SUITE.add(UNWRITTEN, 1, 4, 2, "tile[3]")
def packed_halves(x, y, flags, fixed):
    low, high = padded(x, 3, np.float16).load(2, 2)  # other
    word = gs.pack((high, low))
    y[0] = gs.unpack(word, np.float16)[1 if fixed else 0].astype(np.int32)  # bug


@SUITE.add(UNWRITTEN, 1, 4, 0x0201, "tile[3]")
def shifts_and_masks(x, y, flags, fixed):
    word = gs.Tensor(padded(x, 3, np.uint8), 16, dtype=np.int32)[0]  # other
    y[0] = (word << 4 >> 12) & (0xFFFF if fixed else 0x1FFFF)  # bug


@SUITE.add(UNWRITTEN, 1, 4, 0x00010201, "tile[3]")
def byte_permute(x, y, flags, fixed):
    word = gs.Tensor(padded(x, 3, np.uint8), 16, dtype=np.uint32)[0]  # other
    y[0] = gs.byte_perm(word, 0, 0x4121 if fixed else 0x3121).view(np.int32)  # bug


@SUITE.add(UNWRITTEN, 1, 4, 0x00010201, "tile[3]", AMD)
def byte_permute_on_amd(x, y, flags, fixed):
    word = gs.Tensor(padded(x, 3, np.uint8), 16, dtype=np.uint32)[0]  # other
    y[0] = gs.amd.perm(word, word, 0x0C010201 if fixed else 0x09010201).view(np.int32)  # bug


@SUITE.add(UNWRITTEN, 1, 4, 2, "tile[3]")
def half_of_a_long_integer(x, y, flags, fixed):
    both = gs.Tensor(padded(x, 3), 32, dtype=np.int64)[1]  # other
    y[0] = (both if fixed else both >> 32).astype(np.int32)  # bug


@SUITE.add(UNWRITTEN, 1, 32, X[:16], "tile[16]", NVIDIA)
def rows_of_a_matrix_that_are_padding(x, y, flags, fixed):
    t = gs.thread_idx.x
    (value,) = gs.nvidia.ldmatrix(padded(x, 16), 4 * (t % 8), 1)  # other
    if t < (16 if fixed else 17):
        y[t] = value  # bug


@SUITE.add(UNWRITTEN, 1, 32, 10, "tile[20]")
def ballot_over_padding(x, y, flags, fixed):
    odd = gs.ballot(padded(x, 20)[gs.thread_idx.x] % 2 == 1)  # other
    y[0] = (odd & (1 << (20 if fixed else 21)) - 1).bit_count().astype(np.int32)  # bug


@SUITE.add(UNWRITTEN, 1, 32, 1, "tile[20]")
def vote_that_no_defined_lane_settles(x, y, flags, fixed):
    found = gs.any(padded(x, 20)[gs.thread_idx.x] == (7 if fixed else 70))  # other
    y[0] = found  # bug


@SUITE.add(INACTIVE, 1, 20, X[:20].sum(), "which the block does not have")
def warp_sum_in_a_block_of_20(x, y, flags, fixed):
    t, value = gs.thread_idx.x, x[gs.thread_idx.x]
    for distance in (16, 8, 4, 2, 1):
        above = gs.shuffle_down(value, distance)  # other
        value += above if t + distance < 20 or not fixed else 0
    if t == 0:
        y[0] = value  # bug


@SUITE.add(INACTIVE, 1, 32, X[:16].sum(), "which is inactive")
def only_junk_lanes_read_absent_ones(x, y, flags, fixed):
    t = gs.thread_idx.x
    if t < 16:
        value = x[t]
        for distance in (8, 4, 2, 1):
            value += gs.shuffle_down(value, distance)  # other
        if t == (0 if fixed else 1):
            y[0] = value  # bug


@SUITE.add(INACTIVE, 1, 32, [0] + [9] * 31, "lane 0, which is inactive")
def broadcast_from_a_lane_that_has_returned(x, y, flags, fixed):
    t = gs.thread_idx.x
    if t == 0 and not fixed:
        return
    value = gs.shuffle(x[t] + 9, 0)  # other
    if t > 0:
        y[t] = value  # bug


@SUITE.add(UNWRITTEN, 1, 64, X[:15] + 1, "tile[16]", AMD)
def dpp_moves_padding(x, y, flags, fixed):
    t = gs.thread_idx.x
    value = padded(x, 16)[t]  # other
    moved = gs.amd.dpp(0, value, gs.amd.row_shl(1) if fixed else gs.amd.WAVE_SHL)
    if t < 16:
        y[t] = moved  # bug


@pytest.mark.parametrize(("twins", "name"), SUITE)
def test_the_bug_is_found_and_its_repair_is_clean(twins, name):
    twins.check_bug(name)
    twins.check_repair(name)


def test_the_finding_is_at_the_use_and_names_the_origin(machine):
    with pytest.raises(gs.KernelError) as caught:
        sum_with_no_tail_guard.launch(machine, fixed=False)
    (finding,) = caught.value.findings
    use, origin = finding.accesses
    assert (finding.line, origin.line) == tuple(sorted(sum_with_no_tail_guard.lines))[::-1]
    assert (use.tensor, use.element, origin.tensor, origin.element) == ("y", (1,), "slots", (7,))
    assert (origin.block, finding.count) == ((1, 0, 0), 1)
    assert "total += slots[k]" in finding.message


def test_a_full_warp_sums_by_shuffles():
    @gs.kernel
    def warp_sum(y):
        value = gs.thread_idx.x
        for distance in (16, 8, 4, 2, 1):
            value += gs.shuffle_down(value, distance)
        y[gs.thread_idx.x] = value

    y = np.zeros(32, np.int32)
    warp_sum[1, 32](y, timing=False)
    assert y[0] == 496
