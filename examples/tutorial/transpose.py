"""A ck_tile transpose through LDS. It has a race and a bank conflict: see docs/tutorial.md."""

import numpy as np

import gpusim as gs
from primitives.ck_tile import (
    TileDistribution,
    load_tile,
    make_naive_tensor_view,
    make_tile_window,
    store_tile,
)

TILE = (64, 64)
# Each of four waves takes 16 rows, and each lane one column of them.
BY_ROWS = TileDistribution(
    rs_lengths=[],
    hs_lengthss=[[4, 16], [64]],
    ps_to_rhss_major=[[1], [2]],
    ps_to_rhss_minor=[[0], [0]],
    ys_to_rhs_major=[1],
    ys_to_rhs_minor=[1],
)


@gs.kernel
def transpose(src, dst):
    i, j = gs.block_idx.y * 64, gs.block_idx.x * 64
    lds = gs.shared(TILE, src.dtype)
    turned = make_naive_tensor_view(lds, TILE, (1, 64))
    rows = load_tile(make_tile_window(src, TILE, (i, j), BY_ROWS))
    store_tile(make_tile_window(lds, TILE, (0, 0)), rows)
    columns = load_tile(make_tile_window(turned, TILE, (0, 0), BY_ROWS))
    store_tile(make_tile_window(dst, TILE, (j, i)), columns)


if __name__ == "__main__":
    a = np.arange(1024 * 1024, dtype=np.float32).reshape(1024, 1024)
    b = np.zeros_like(a)
    transpose[(16, 16), 256](a, b, machine="mi300x")
    assert (b == a.T).all()
