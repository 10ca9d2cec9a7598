"""Tensors, slices, views and vectors, against NumPy; and their bounds and alignment."""

import numpy as np
import pytest

import gpusim as gs
from tests.support import line_of

BASE = np.arange(6 * 8 * 10, dtype=np.float32).reshape(6, 8, 10)


@gs.kernel
def gather(src, dst, view):
    source = view(src)
    assert source.shape == dst.shape
    for i in range(gs.thread_idx.x, dst.size, gs.block_dim.x):
        dst.linear[i] = source.linear[i]


def fault_of(kernel, block, *args, **options):
    before = [arg.copy() for arg in args if isinstance(arg, np.ndarray)]
    with pytest.raises(gs.KernelError) as caught:
        kernel[1, block](*args, **options)
    for array, saved in zip((a for a in args if isinstance(a, np.ndarray)), before, strict=True):
        np.testing.assert_array_equal(array, saved)
    return caught.value.findings[0]


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[2, :, :],
        lambda a: a[-1, 1:, ::3],
        lambda a: a[::-1, 5:1:-2, -4:],
        lambda a: a[..., 3],
        lambda a: a[1:100, :, 2][::2, 1:-1],
        lambda a: a[3:3, 0, :],
    ],
)
def test_slices_are_numpys_in_the_kernel_and_as_arguments(view):
    for src, in_kernel in ((BASE, view), (view(BASE), lambda a: a)):
        dst = np.zeros(view(BASE).shape, np.float32)
        gather[1, 48](src, dst, in_kernel)
        np.testing.assert_array_equal(dst, view(BASE))


def test_broadcast_transposed_and_zero_dimensional_arrays():
    dst = np.zeros((10, 8, 3), np.float32).T
    gather[1, 32](np.broadcast_to(BASE[0], (3, 8, 10)), dst, lambda a: a)
    np.testing.assert_array_equal(dst, [BASE[0]] * 3)

    @gs.kernel
    def double(x):
        x[()] *= 2

    x = np.array(21)
    double[1, 1](x)
    assert x == 42


def test_a_slice_with_a_run_time_start_has_a_constant_shape():
    @gs.kernel
    def tiles(x, out):
        b = gs.block_idx.x
        tile = x[b * 2 : (b + 1) * 2, 3:, gs.thread_idx.x]
        assert tile.shape == (2, 5)
        out[b, gs.thread_idx.x] = sum(sum(row) for row in tile)

    out = np.zeros((3, 10), np.float32)
    tiles[3, 10](BASE, out)
    np.testing.assert_array_equal(out, BASE[:, 3:].reshape(3, 10, 10).sum(axis=1))


def test_slices_in_an_unrolled_loop_stop_at_the_ends():
    @gs.kernel
    def lengths(x, out):
        for i in range(1, 4):
            out[i, :] = len(x[4 * i : 4 * i + 4]), len(x[-i:]), x[-99 : gs.thread_idx.x + i].size

    out = np.zeros((4, 3), np.int32)
    lengths[1, 1](np.zeros(10), out)
    assert out[1:].tolist() == [[4, 1, 1], [2, 2, 2], [0, 3, 3]]


@pytest.mark.parametrize(
    "read",
    [
        lambda x, big: gs.Tensor(x, gs.Layout((10**5, 8), (big, 1)))[big, 0],
        lambda x, big: gs.Tensor(x, gs.Layout((10**5, 8), (big, 1)))[big, :][0],
        lambda x, big: x[big.astype(np.uint32) * 65535 + 65535 :][:2][1],
    ],
)
def test_an_offset_that_would_wrap_is_out_of_bounds(read):
    @gs.kernel
    def peek(x):
        x[1] = read(x, x[0])

    assert fault_of(peek, 1, np.full(64, 65536, np.int32)).kind == "out-of-bounds"


def test_which_buffer_holds_the_result_can_be_asked():
    @gs.kernel
    def swap(a, b):
        front, back = a, b
        for _ in range(gs.thread_idx.x):
            front, back = back, front
        a[gs.thread_idx.x] = front is a

    a = np.zeros(4, np.int32)
    swap[1, 4](a, a.copy())
    assert a.tolist() == [1, 0, 1, 0]


def test_a_slice_with_a_run_time_length_stops_at_the_end():
    @gs.kernel
    def suffix(x, out):
        t = gs.thread_idx.x
        part = x[t : 2 * t]
        out[t] = 0
        for i in range(part.size):
            out[t] += part[i]

    x, out = BASE[0, 0], np.zeros(12, np.float32)
    suffix[1, 12](x, out)
    assert out.tolist() == [x[t : 2 * t].sum() for t in range(12)]


@gs.kernel
def fill_tile(x, rows: gs.Const, columns: gs.Const):
    y = gs.block_idx.x
    tile = x[y : y + 16, y : y + 16]
    if gs.thread_idx.y < rows and gs.thread_idx.x < columns:
        tile[gs.thread_idx.y, gs.thread_idx.x] = 1


def test_a_tile_may_overhang_but_its_accesses_may_not():
    whole = np.zeros((20, 12), np.float32)
    fill_tile[1, (16, 16)](whole[:10], 10, 12)
    assert whole.sum() == 120
    finding = fault_of(fill_tile, (16, 16), whole[:10], 16, 12)
    assert (finding.kind, finding.accesses[0].tensor, finding.count) == ("out-of-bounds", "x", 72)
    assert "index 10 on axis 0" in finding.message
    assert "index 12 on axis 1" in fault_of(fill_tile, (16, 16), whole[:10], 9, 13).message


@pytest.mark.parametrize(
    ("index", "element", "thread"),
    [
        (lambda t: (t, 0), (4, 0), 4),
        (lambda t: (0, t), (0, 3), 3),
        (lambda t: (1, t - 1), (1, -1), 0),
        (lambda t: (t.astype(np.int64) << 32, 0), (2**32, 0), 1),
        (lambda t: (t.astype(np.uint8) - 1, 0), (255, 0), 0),
        (lambda t: (-5, 0), (-5, 0), 0),
    ],
)
@pytest.mark.parametrize("check", [True, False])
def test_each_axis_is_checked(index, element, thread, check):
    @gs.kernel
    def store(first, x):
        first[gs.thread_idx.x] = 1
        x[index(gs.thread_idx.x)] = gs.thread_idx.x

    finding = fault_of(store, 8, np.zeros(8), np.zeros((4, 3), np.int32), check=check)
    access = finding.accesses[0]
    assert (access.tensor, access.element, access.thread) == ("x", element, (thread, 0, 0))
    assert "outside the shape (4, 3)" in finding.message
    assert line_of(finding).startswith("x[index")


def test_a_shared_tensor_is_named_even_where_the_bytes_are_its_neighbours():
    @gs.kernel
    def overrun():
        first, second = gs.shared(32, np.int32), gs.shared(32, np.int32)
        second[gs.thread_idx.x] = 0
        first[gs.thread_idx.x + 1] = 0

    assert fault_of(overrun, 32).accesses[0].tensor == "first"


@pytest.mark.parametrize(
    ("layout", "offset", "expected"),
    [
        (gs.Layout((4, 6)), 0, lambda a: a[:24].reshape(6, 4).T),
        (gs.Layout((4, 6), (10, 0)), 3, lambda a: np.repeat(a[3:43:10, None], 6, 1)),
        (
            gs.Layout(((2, 2), 3), ((1, 20), -2)),
            4,
            lambda a: a[np.add.outer([4, 5, 24, 25], [0, -2, -4])],
        ),
        (
            gs.SwizzledLayout(gs.Swizzle(2, 0, 2), 0, gs.Layout((4, 4), (4, 1))),
            0,
            lambda a: a[[[4 * i + (i ^ j) for j in range(4)] for i in range(4)]],
        ),
    ],
)
def test_views(layout, offset, expected):
    flat = BASE.ravel()
    dst = np.zeros(expected(flat).shape, np.float32)
    gather[1, 32](flat, dst, lambda a: gs.Tensor(a, layout, offset))
    np.testing.assert_array_equal(dst, expected(flat))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.uint64])
@pytest.mark.parametrize("space", ["global", "shared", "registers"])
def test_a_view_reinterprets_the_bytes(dtype, space):
    src = np.arange(1, 9, dtype=np.float32) / 7

    @gs.kernel
    def reverse(src, dst):
        held = dst if space == "global" else getattr(gs, space)(8, np.float32)
        held[:] = src
        view = gs.Tensor(held[2:], 24 // np.dtype(dtype).itemsize, dtype=dtype)
        view[:] = view[::-1]
        dst[:] = held

    dst = np.zeros_like(src)
    reverse[1, 1](src, dst)
    assert dst.tobytes() == src[:2].tobytes() + src[2:].view(dtype)[::-1].tobytes()


def test_a_view_stays_inside_its_parent():
    @gs.kernel
    def poke(x, parent, at):
        gs.Tensor(parent(x), 100)[at] = 1

    x = np.zeros((4, 8), np.float32)
    poke[1, 1](x, lambda a: a[1, :], 7)
    assert x[1, 7] == x.sum() == 1
    assert "byte 32 of its parent" in fault_of(poke, 1, x, lambda a: a[1, :], 8).message
    poke[1, 1](x[:, :5], lambda a: a, 12)
    assert "between the elements" in fault_of(poke, 1, x[:, :5], lambda a: a, 13).message
    assert fault_of(poke, 1, x, lambda a: gs.Tensor(a, 100), 32).kind == "out-of-bounds"


def test_layouts_take_run_time_extents_and_strides():
    @gs.kernel
    def column_sums(x, out, rows, pitch):
        matrix = gs.Tensor(x, gs.Layout((rows, 4), (pitch, 1)))
        total = 0
        for row in range(matrix.shape[0]):
            total += matrix[row, gs.thread_idx.x]
        out[gs.thread_idx.x] = total

    out = np.zeros(4, np.float32)
    column_sums[1, 4](BASE.ravel(), out, 5, 10)
    np.testing.assert_array_equal(out, BASE[0, :5, :4].sum(axis=0))


@gs.kernel
def copy_rows(src, dst, width: gs.Const):
    row, column = gs.thread_idx.y, gs.thread_idx.x * width
    dst.store((row, column), src.load((row, column), width))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("size", [1, 2, 4, 8, 16])
def test_a_vector_is_one_instruction(dtype, size, machine):
    width = max(size // np.dtype(dtype).itemsize, 1)
    src = (np.arange(3 * 25 * width) % 101 // 2).astype(dtype).reshape(3, -1)
    dst = np.zeros_like(src)
    run = copy_rows[1, (25, 3)](src, dst, width, machine=machine)
    np.testing.assert_array_equal(dst, src)
    issued = [each for each in run.program.instructions if each.counted]
    assert [each.op for each in issued if each.space] == ["load", "store"]
    assert dtype is bool or "pack" not in [each.op for each in issued]  # bools become predicates


def test_a_vector_must_be_aligned():
    padded, dst = np.zeros((4, 129), np.float32), np.zeros((4, 128), np.float32)
    finding = fault_of(copy_rows, (32, 4), padded, dst, 4)
    assert (finding.kind, finding.accesses[0].thread) == ("misaligned", (0, 1, 0))
    assert (finding.accesses[0].tensor, finding.accesses[0].element) == ("src", (1, 0))
    for part in ("byte offset 516", "multiple of 16", "widest legal access here is 4 bytes"):
        assert part in finding.message
    flat = np.zeros(513, np.float32)
    copy_rows[1, (32, 4)](flat[:512].reshape(4, 128), dst, 4)
    assert fault_of(copy_rows, (32, 4), flat[1:].reshape(4, 128), dst, 4).kind == "misaligned"


def test_a_vector_may_not_run_past_its_row():
    src = np.zeros((2, 8), np.float32)
    finding = fault_of(copy_rows, (2, 1), src[:, :6], src.copy(), 4)
    assert (finding.kind, finding.accesses[0].element) == ("out-of-bounds", (0, 4))


def test_a_guarded_access_moves_nothing_where_it_is_off():
    @gs.kernel
    def guarded(x, y):
        i = gs.thread_idx.x * 2
        y.store(i, x.load(i, 2, where=i < x.size), where=i != 2)

    y = np.full(10, -1, np.int32)
    guarded[1, 5](np.arange(6, dtype=np.int32), y)
    assert y.tolist() == [0, 1, -1, -1, 4, 5, 0, 0, 0, 0]


@pytest.mark.parametrize("space", ["global", "shared", "registers"])
@pytest.mark.parametrize("swapping", [True, False])
def test_double_buffering(space, swapping):
    @gs.kernel
    def pingpong(a, b, out, steps):
        t = gs.thread_idx.x
        buffers = [a, b]
        if space != "global":
            buffers = [getattr(gs, space)(4, np.int32) for _ in range(2)]
        buffers[0][t % 4 if space != "registers" else 0] = t
        at = 0 if space == "registers" else t
        if swapping:
            front, back = buffers
            del buffers
            for _ in range(steps + t):
                back[at] = front[at] * 2 + 1
                front, back = back, front
            out[t] = front[at]
        else:
            for k in range(steps + t):
                buffers[(k + 1) % 2][at] = buffers[k % 2][at] * 2 + 1
            out[t] = buffers[(steps + t) % 2][at]

    a, b, out = (np.zeros(4, np.int32) for _ in range(3))
    pingpong[1, 4](a, b, out, 3)
    assert out.tolist() == [(t + 1) * 2 ** (3 + t) - 1 for t in range(4)]


def test_a_run_time_index_moves_registers_to_local_memory():
    @gs.kernel
    def histogram(x, out):
        bins, fixed = gs.registers(4, np.int32), gs.registers(4, np.int32)
        bins[:] = 0
        for value in x[gs.thread_idx.x, :]:
            bins[value % 4] += 1
        fixed[:] = bins
        out[gs.thread_idx.x, :] = fixed

    x = np.random.default_rng(0).integers(0, 99, (40, 9), np.int32)
    out = np.zeros((40, 4), np.int32)
    run = histogram[1, 40](x, out)
    assert out.tolist() == [np.bincount(row % 4, minlength=4).tolist() for row in x]
    assert (run.program.local_bytes, run.counters.local_load_requests) == (16, 2 * (9 + 4))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda t: t[1], r"t\[i, :\].*t.linear\[i\]"),
        (lambda t: t[1, 2, 3], "2 dimensions, but 3 indices"),
        (lambda t: t[0.5, 0], "must be an integer"),
        (lambda t: t.load((0, 0), 3), "12 bytes"),
        (lambda t: t.load((0, 0), 8), "32 bytes"),
        (lambda t: t[:, ::2].load((0, 0), 2), "no 2 adjacent elements"),
        (
            lambda t: t[0, :].__setitem__(slice(None), t[:, 0]),
            r"\(4,\) cannot be assigned to the shape \(8,\)",
        ),
        (lambda t: gs.shared(10**6, np.float32), "4,000,000 bytes, and h100 allows"),
        (lambda t: gs.shared(4, object), "not a type"),
        (lambda t: gs.atomic_or(t, (0, 0), 1), "holds float32"),
        (lambda t: gs.shuffle(t[0, 0], 0, width=3), "power of two"),
        (lambda t: gs.amd.perm(0, 0, 0), "h100 does not have gs.amd.perm"),
    ],
)
def test_refusals(use, message):
    @gs.kernel
    def misuse(t):
        use(t)

    with pytest.raises(gs.CompileError, match=message) as caught:
        misuse[1, 1](np.zeros((4, 8), np.float32))
    assert caught.value.file == __file__
