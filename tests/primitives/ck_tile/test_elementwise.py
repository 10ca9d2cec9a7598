import math
import operator

import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile
from primitives.ck_tile import TileDistribution
from tests.primitives.ck.support import MACHINE_OF
from tests.primitives.ck_tile.support import dump, rows_of, scatter, tile_from


@pytest.mark.parametrize("lanes", MACHINE_OF)
def test_operations_match_numpy(lanes):
    distribution = rows_of(lanes)

    @gs.kernel
    def kernel(table, out):
        tile = tile_from(table, distribution)
        floor = ck_tile.make_static_distributed_tensor(np.float32, distribution)
        ck_tile.set_tile(floor, 3)
        roots = ck_tile.tile_elementwise_in(math.sqrt, tile)
        ck_tile.tile_elementwise_inout(max, roots, floor)
        ck_tile.set_tile_if(roots, -1, lambda x: x[1] > 4 * x[0])
        dump(ck_tile.cast_tile(roots, np.int8), out)

    tile = np.random.default_rng(0).random(distribution.lengths, np.float32) * 99
    out = np.zeros((lanes, 8), np.int8)
    kernel[1, lanes](scatter(tile, distribution), out, machine=MACHINE_OF[lanes])
    rows, columns = np.indices(tile.shape)
    expected = np.where(columns > 4 * rows, -1, np.maximum(np.sqrt(tile), 3)).astype(np.int8)
    assert (out == scatter(expected, distribution)).all()


def test_span_sweeps_index_a_tile_and_its_rows():
    distribution = ck_tile.make_static_tile_distribution(rows_of(32))

    @gs.kernel
    def kernel(table):
        tile = tile_from(table, distribution)
        acc = ck_tile.block_tile_reduce(tile, (1,), min, np.inf)
        ck_tile.block_tile_reduce_sync(acc, min)
        rows, columns = tile.get_distributed_spans()

        def subtract(i, j):
            tile[i, j] -= acc[i,]

        ck_tile.sweep_tile_span(
            rows, lambda i: ck_tile.sweep_tile_span(columns, lambda j: subtract(i, j))
        )
        dump(tile, table)

    tile = np.random.default_rng(0).integers(0, 999, (8, 32), np.int32)
    table = scatter(tile, distribution).copy()
    kernel[1, 32](table)
    assert (table == scatter(tile - tile.min(axis=1, keepdims=True), distribution)).all()


def test_two_spellings_of_one_distribution_mix():
    plain = TileDistribution([], [[32, 4]], [[1]], [[0]], [1], [1])
    split = TileDistribution([1], [[4, 8, 2, 1, 2]], [[1, 1]], [[0, 1]], [1, 1], [2, 4])

    @gs.kernel
    def kernel(table):
        tiles = tile_from(table, plain), tile_from(table, split)
        dump(ck_tile.tile_elementwise_in(operator.add, *tiles), table)

    table = np.arange(128).reshape(32, 4)
    kernel[1, 32](table)
    assert (table.ravel() == 2 * np.arange(128)).all()
