"""RMSNorm of float16 rows in ck_tile, with a distribution made for the machine's wave."""

import operator

import numpy as np

import gpusim as gs
from primitives import ck_tile

ROWS, COLUMNS, WAVES, VECTOR = 2, 1024, 4, 4


def distribution(lanes):
    """Two waves share each row, and a lane takes vectors along it."""
    return ck_tile.TileDistribution(
        rs_lengths=[],
        hs_lengthss=[[ROWS], [COLUMNS // (2 * lanes * VECTOR), 2, lanes, VECTOR]],
        ps_to_rhss_major=[[1, 2], [2]],
        ps_to_rhss_minor=[[0, 1], [2]],
        ys_to_rhs_major=[2, 2],
        ys_to_rhs_minor=[0, 3],
    )


def window(tensor, spread, origin):
    view = ck_tile.make_tensor_view(tensor, guaranteed_vector_length=VECTOR)
    padded = ck_tile.pad_tensor_view(view, spread.lengths)
    return ck_tile.make_tile_window(padded, spread.lengths, origin, spread)


@gs.kernel
def rms_norm(x, gain, y, epsilon):
    assert x.shape[1] <= COLUMNS, "a row must fit in one tile"
    spread, origin = distribution(gs.warp_size()), (gs.block_idx.x * ROWS, 0)
    by_column = ck_tile.make_reduce_tile_distribution_encoding(spread, (0,))
    tile = ck_tile.cast_tile(ck_tile.load_tile(window(x, spread, origin)), np.float32)
    gains = ck_tile.load_tile(window(gain, by_column, (0,)))

    squares = ck_tile.tile_elementwise_in(lambda value: value * value, tile)
    sums = ck_tile.block_tile_reduce(squares, (1,), operator.add, 0)
    ck_tile.block_tile_reduce_sync(sums, operator.add)
    ck_tile.block_tile_reduce_cross_warp_sync(sums, operator.add)

    def scale(at):
        tile[at] *= gs.rsqrt(sums[at[:1]] / x.shape[1] + epsilon) * gains[at[1:]]

    ck_tile.sweep_tile(tile, scale)
    ck_tile.store_tile(window(y, spread, origin), ck_tile.cast_tile(tile, y.dtype))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, gain = (random.normal(size=shape).astype(np.float16) for shape in ((301, 768), 768))
    wide = x.astype(np.float64)
    expected = wide / np.sqrt((wide * wide).mean(axis=1, keepdims=True) + 1e-5) * gain
    for machine, lanes in (("h100", 32), ("mi300x", 64)):
        y = np.zeros_like(x)
        rms_norm[-(-len(x) // ROWS), WAVES * lanes](x, gain, y, 1e-5, machine=machine)
        assert np.allclose(y, expected, rtol=1e-3, atol=1e-4)
