"""The trouble that CuTe's users run into, and what they are told."""

import numpy as np
import pytest

import gpusim as gs
from gpusim.layout import row_major
from primitives import catalog, cute

WIDE = cute.CopyAtom(cute.UniversalCopy(128), np.float32)
ROWS_16 = cute.make_tiled_copy(WIDE, row_major((16, 2)), gs.Layout((1, 4)))
THREADS_8 = cute.make_tiled_copy(WIDE, gs.Layout(8), gs.Layout(4))


@gs.kernel
def copy_tiled(tiled, src, dst):
    mine = tiled.get_slice(gs.thread_idx.x)
    cute.copy(tiled, mine.partition_S(src), mine.partition_D(dst))


@gs.kernel
def apply(function, src, dst):
    function(src, dst)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def finding_of(launch, *args):
    with pytest.raises(gs.KernelError) as caught:
        launch(*args)
    finding = caught.value.findings[0]
    assert finding.file == __file__
    return finding


def test_alignment_of_a_128_bit_tiled_copy():
    launch, dst = copy_tiled[1, 32], np.zeros((16, 128), np.float32)
    odd_pitch = finding_of(launch, ROWS_16, floats(16, 129)[:, :128], dst)
    assert (odd_pitch.kind, odd_pitch.accesses[0].thread) == ("misaligned", (2, 0, 0))
    for fact in ("byte offset 516", "multiple of 16 bytes", "widest legal access here is 4 bytes"):
        assert fact in odd_pitch.message
    moved = finding_of(launch, ROWS_16, floats(16 * 128 + 1)[1:].reshape(16, 128), dst)
    assert (moved.kind, moved.accesses[0].thread) == ("misaligned", (0, 0, 0))
    launch(ROWS_16, floats(16, 128), dst)
    np.testing.assert_array_equal(dst, floats(16, 128))


def test_different_sizes_are_refused_with_both_shapes():
    with pytest.raises(gs.CompileError, match=r"src has the shape \(4, 3\) and dst has \(2, 3\)"):
        apply[1, 1](cute.copy, floats(4, 3), floats(2, 3))


def test_different_run_time_sizes_are_a_finding():
    @gs.kernel
    def kernel(src, dst, m, n):
        cute.copy(gs.Tensor(src, gs.Layout(m)), gs.Tensor(dst, gs.Layout(n)))

    dst = np.zeros(8, np.float32)
    assert "5 elements to read and 6" in finding_of(kernel[1, 1], floats(8), dst, 5, 6).message
    kernel[1, 1](floats(8), dst, 5, 5)
    assert dst.tolist() == [0, 1, 2, 3, 4, 0, 0, 0]


def test_surplus_threads_are_named():
    finding = finding_of(copy_tiled[1, 32], THREADS_8, floats(256), floats(256))
    assert "belongs to thread 8, but the layout has only 8 threads" in finding.message
    assert (finding.accesses[0].thread, finding.count) == ((8, 0, 0), 24)


def test_surplus_threads_of_a_local_partition_are_named():
    def share(src, dst):
        threads, t = gs.Layout((4, 2)), gs.thread_idx.x
        cute.copy(cute.local_partition(src, threads, t), cute.local_partition(dst, threads, t))

    assert (
        "belongs to thread 8" in finding_of(apply[1, 9], share, floats(8, 8), floats(8, 8)).message
    )


def test_surplus_threads_may_partition_if_they_do_not_copy():
    @gs.kernel
    def kernel(src, dst):
        mine = THREADS_8.get_slice(gs.thread_idx.x)
        reads, writes = mine.partition_S(src), mine.partition_D(dst)
        if gs.thread_idx.x < 8:
            cute.copy(THREADS_8, reads, writes)

    dst = np.zeros(64, np.float32)
    kernel[1, 32](floats(64), dst)
    np.testing.assert_array_equal(dst, floats(64))


def test_a_tile_past_the_last_is_named_even_in_a_grid_of_one():
    def second_tile(src, dst):
        cute.copy(cute.local_tile(src, (4,), (gs.block_idx.x,)), dst)

    assert "belongs to tile 1" in finding_of(apply[2, 1], second_tile, floats(4), floats(4)).message


def test_an_overrun_into_a_neighbour_names_the_tensor():
    both = floats(26, 8)
    finding = finding_of(copy_tiled[1, 32], ROWS_16, both[:10], both[10:])
    assert (finding.kind, finding.accesses[0].tensor) == ("out-of-bounds", "src")
    assert "index 10 on axis 0 of its parent, whose extent there is 10" in finding.message


@pytest.mark.parametrize(
    "reshape",
    [
        lambda tile: tile,
        cute.coalesce,
        cute.filter,
        lambda tile: cute.group_modes(tile, 0, 2),
        lambda tile: cute.recast(tile, np.float64),
        lambda tile: cute.recast(tile, np.uint16),
    ],
)
def test_an_overhang_into_the_next_row_is_caught_through_any_view(reshape):
    def clear_tile(column):
        return lambda src, _: cute.clear(reshape(cute.local_tile(src, (2, 4), (0, column))))

    x = floats(4, 6) + 1
    assert "on axis 1" in finding_of(apply[1, 1], clear_tile(1), x, x).message
    apply[1, 1](clear_tile(0), x, x)
    assert not x[:2, :4].any() and np.count_nonzero(x) == 16


@pytest.mark.parametrize("op", [cute.UniversalCopy(128), cute.CpAsync(128)])
@pytest.mark.parametrize(("zero_fill", "rest"), [(False, -1), (True, 0)])
def test_a_skipped_thread_moves_nothing_unless_zero_fill_is_named(op, zero_fill, rest):
    tiled = cute.make_tiled_copy(cute.CopyAtom(op, np.int32), gs.Layout(32), gs.Layout(4))

    @gs.kernel
    def kernel(src, out):
        mine = tiled.get_slice(gs.thread_idx.x)
        staged = mine.partition_D(gs.shared(128, np.int32))
        cute.fill(staged, -1)
        reads = mine.partition_S(gs.Tensor(src, 128))
        cute.copy_if(tiled, gs.thread_idx.x < 2, reads, staged, zero_fill=zero_fill)
        cute.cp_async_fence()
        cute.cp_async_wait()
        cute.copy(staged, mine.partition_D(out))

    out = np.ones(128, np.int32)
    kernel[1, 32](np.arange(10, 18, dtype=np.int32), out)
    assert out.tolist() == [*range(10, 18), *[rest] * 120]


@pytest.mark.parametrize(
    ("swizzle", "ways"),
    [(gs.Swizzle(0, 3, 3), 8), (gs.Swizzle(3, 3, 3), 1), (gs.Swizzle(3, 3, 4), 2)],
)
def test_bank_conflicts_of_ldmatrix_at_pitch_64(swizzle, ways):
    atom = cute.CopyAtom(cute.SM75_U32x1_LDSM_N, np.float16)
    tiled = cute.make_tiled_copy(atom, row_major((8, 4)), gs.Layout((1, 2)))

    @gs.kernel
    def kernel(out):
        tile = gs.shared(cute.composition(swizzle, row_major((8, 64))), np.float16)
        cute.fill(cute.local_partition(tile, row_major((1, 32)), gs.thread_idx.x), 1)
        gs.barrier()
        mine = tiled.get_slice(gs.thread_idx.x)
        cute.copy(tiled, mine.partition_S(tile[:, :8]), mine.partition_D(out))

    out = np.zeros((8, 8), np.float16)
    assert kernel[1, 32](out).counters.shared_load_wavefronts == ways
    assert (out == 1).all()


@pytest.mark.parametrize("name", ["cute_swizzle", "cute_ldmatrix", "cute_pipeline"])
def test_the_swizzled_entries_have_no_bank_conflicts(name):
    case = catalog.find(name).case("h100", rows=128, columns=128)
    assert case.run(timing=False).counters.bank_conflicts == 0


def test_who_holds_an_element():
    tiled = cute.make_tiled_copy(WIDE, row_major((64, 4)), gs.Layout((1, 8)))
    assert tiled.tiler == (64, 32)
    assert tiled.owners(5, 9) == [cute.Owner(thread=21, value=1)]
    assert tiled.elements(21) == [(5, column) for column in range(8, 16)]
    twice = cute.TiledCopy(WIDE, gs.Layout(((2, 2), 4), ((4, 0), 1)), (8,))
    assert twice.owners(5) == [(1, 1), (3, 1)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ROWS_16.owners(16, 0), r"not inside the tile \(16,8\)"),
        (lambda: ROWS_16.elements(32), "no thread 32"),
        (lambda: cute.UniversalCopy(96), "8, 16, 32, 64, 128 bits, not 96"),
        (lambda: cute.CpAsync(16), "32, 64, 128 bits, not 16"),
        (lambda: cute.CopyAtom(cute.LdMatrix(4, True), np.float32), "only 16 bits together"),
        (lambda: cute.CopyAtom(cute.UniversalCopy, np.float32), "an operation such as"),
        (lambda: cute.make_tiled_copy(WIDE, gs.Layout((2, 2), (1, 1))), "exactly once"),
        (lambda: cute.TiledCopy(WIDE, gs.Layout((4, 4)), (8,)), "inside a tile of"),
        (lambda: cute.copy(np.zeros(4), np.zeros(4)), "tensors in a kernel"),
    ],
)
def test_refusals_on_the_host(call, message):
    with pytest.raises(gs.CompileError, match=message):
        call()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: cute.copy(a), "was given 1 arguments"),
        (lambda a, b: cute.copy_if(None, a, b), "a predicate is a tensor"),
        (lambda a, b: cute.copy_if([1, 0], a, b), "2 flags, for 16 elements"),
        (
            lambda a, b: cute.copy_if(WIDE, [1], *(cute.select(t, (1, 0)) for t in (a, b))),
            "1 flags",
        ),
        (lambda a, b: cute.copy(WIDE, a, b), "lay the values along the mode of stride 1"),
        (lambda a, b: cute.copy(WIDE, a, cute.recast(b, np.uint8)), "widths must agree"),
        (lambda a, b: cute.copy(cute.CpAsync(128), a[0, :], b[0, :]), "in shared memory"),
        (lambda a, b: cute.recast(a[:, :3], np.float64), "touching other elements"),
        (lambda a, b: cute.logical_product(a, 2), "repeats a layout"),
    ],
)
def test_refusals_in_a_kernel(function, message):
    with pytest.raises(gs.CompileError, match=message) as caught:
        apply[1, 1](function, floats(4, 4), floats(4, 4))
    assert caught.value.file == __file__
