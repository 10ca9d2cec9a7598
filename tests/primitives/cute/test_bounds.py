"""A tiling of any kind reaches exactly the elements of its tensor."""

import numpy as np
import pytest

import gpusim as gs
from primitives import cute

WIDE = cute.CopyAtom(cute.UniversalCopy(128), np.float32)


@gs.kernel
def mark(view_of, x, i):
    view_of(x).linear[i] = 1


@gs.kernel
def size_of(view_of, x, out):
    out[0] = view_of(x).size


def reached(view_of, x):
    """Marks each element of the view in a launch of its own. Counts those that are allowed."""
    size, allowed = np.zeros(1, np.int32), 0
    size_of[1, 1](view_of, x, size, timing=False)
    for i in range(size[0]):
        try:
            mark[1, 1](view_of, x, i, timing=False)
            allowed += 1
        except gs.KernelError as error:
            assert error.findings[0].kind == "out-of-bounds"
    return allowed


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "retile",
    [
        lambda tile: cute.zipped_divide(tile, 2),
        lambda tile: cute.zipped_divide(tile, 6),
        lambda tile: cute.with_shape(tile, (2, 3, 2)),
        lambda tile: cute.flatten(cute.zipped_divide(cute.coalesce(tile), 4)),
    ],
)
def test_a_ragged_tile_keeps_its_edge_when_cut_across_its_axes(retile, order):
    def view_of(x):
        tile = cute.local_tile(x, (6, 2), (1, 1))
        return retile(tile)

    x = np.zeros((9, 3), np.int32, order=order)
    assert reached(view_of, x) == 3
    assert x[6:, 2:].all() and x.sum() == 3


@pytest.mark.parametrize(
    ("layout", "tiler"),
    [
        (gs.Layout((7, 3)), 4),  # as many tiles as each column on its own would need
        (gs.Layout((2, 3, 2), (1, 2, 7)), 4),  # the overhang is the gap, then the next row
        (gs.Layout(((3, 2), 2), ((1, 3), 6)), (4, 1)),
        (gs.Layout(((3, 2), 2), ((1, 4), 8)), (2, 1)),
    ],
)
def test_the_overhang_of_a_tiling_across_modes_is_caught(layout, tiler):
    x = np.zeros(32, np.int32)
    assert reached(lambda x: cute.zipped_divide(gs.Tensor(x, layout), tiler), x) == layout.size
    assert np.flatnonzero(x).tolist() == sorted(map(layout, range(layout.size)))


def test_a_tile_of_a_flat_tiling_stays_inside_a_ragged_parent():
    @gs.kernel
    def kernel(x):
        columns = cute.local_tile(gs.Tensor(x, gs.Layout((6, 3))), (6, 2), (0, gs.block_idx.x))
        cute.fill(cute.zipped_divide(columns, 4)[:, gs.thread_idx.x], 1)

    x = np.zeros(32, np.int32)
    with pytest.raises(gs.KernelError, match="index 3 on axis 1"):
        kernel[2, 3](x)
    kernel[1, 3](x)
    assert x.tolist() == [1] * 12 + [0] * 20


def test_an_edge_through_a_vector_is_reported():
    tiled = cute.make_tiled_copy(WIDE, 8, 4)

    @gs.kernel
    def kernel(src, dst, n):
        mine = tiled.get_slice(gs.thread_idx.x)
        inside = cute.in_bounds(mine.partition_S(cute.make_identity_tensor(src.shape)), n)
        cute.copy_if(tiled, inside, mine.partition_S(src), mine.partition_D(dst))

    src, dst = np.ones(32, np.float32), np.zeros(32, np.float32)
    with pytest.raises(gs.KernelError, match="cuts through a vector of 4 elements"):
        kernel[1, 8](src, dst, 10)
    kernel[1, 8](src, dst, 12)
    assert dst.tolist() == [1] * 12 + [0] * 20


def test_an_identity_tensor_takes_a_flat_tiler_as_its_data_does():
    @gs.kernel
    def kernel(src, dst):
        tensors = (src, dst, cute.make_identity_tensor(src.shape))
        reads, writes, where = (cute.local_tile(t, 16, gs.block_idx.x) for t in tensors)
        cute.copy_if(cute.in_bounds(where), reads, writes)

    src, dst = np.arange(40).reshape(4, 10), np.zeros((4, 10), int)
    kernel[3, 1](src, dst)
    np.testing.assert_array_equal(dst, src)
