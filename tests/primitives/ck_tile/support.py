"""Random distributions, and an independent reading of an encoding."""

import numpy as np

import gpusim as gs
from primitives import ck_tile


def random_distribution(rng, lanes, rank=None, replicated=True, vector=None):
    """Deal the factors of a wave, of a few waves and of a buffer to random dims."""
    rank = rank or int(rng.integers(1, 4))
    cuts = sorted(rng.integers(0, lanes.bit_length(), 2))
    lane_factors = 2 ** np.diff([0, *cuts, lanes.bit_length() - 1])
    factors = [("lane", n) for n in lane_factors]
    factors += [("wave", n) for n in [[], [1], [3], [2, 2]][rng.integers(4)]]
    factors += [("y", n) for n in rng.integers(1, 4, rng.integers(0, 4))]
    lengths = [[] for _ in range(rank + 1)]
    owned = {"wave": [], "lane": [], "y": []}

    def deal(owner, length, major):
        owned[owner].insert(rng.integers(len(owned[owner]) + 1), (major, len(lengths[major])))
        lengths[major].append(int(length))

    for at in rng.permutation(len(factors)):
        owner, length = factors[at]
        deal(owner, length, int(rng.integers(owner == "y" or not replicated, rank + 1)))
    if vector:
        deal("y", vector, rank)
    ps = [p for p in (owned["wave"], owned["lane"]) if p]
    return ck_tile.TileDistribution(
        lengths[0],
        lengths[1:],
        *([[pair[side] for pair in p] for p in ps] for side in (0, 1)),
        *([pair[side] for pair in owned["y"]] for side in (0, 1)),
    )


def scatter(array, distribution):
    """`array` as [thread, slot], by NumPy's reshapes alone."""
    d = distribution
    lists = [d.rs_lengths, *d.hs_lengthss]
    firsts = np.cumsum([0, *map(len, lists)])
    digits = np.broadcast_to(array, (*d.rs_lengths, *array.shape))
    digits = digits.reshape([length for lengths in lists for length in lengths])
    majors = [*(m for p in d.ps_to_rhss_major for m in p), *d.ys_to_rhs_major]
    minors = [*(m for p in d.ps_to_rhss_minor for m in p), *d.ys_to_rhs_minor]
    axes = [firsts[major] + minor for major, minor in zip(majors, minors, strict=True)]
    unused = [axis for axis in range(digits.ndim) if axis not in axes]
    return digits.transpose(axes + unused).reshape(d.num_threads, -1)


def tile_from(table, distribution):
    """In a kernel: the tile whose buffers are the rows of `table`."""
    tile = ck_tile.make_static_distributed_tensor(table.dtype, distribution)
    for slot in tile.slots:
        tile.thread_buffer[slot] = table[gs.thread_idx.x, slot]
    return tile


def dump(tile, table):
    for slot in tile.slots:
        table[gs.thread_idx.x, slot] = tile.thread_buffer[slot]


def rows_of(lanes, per_thread=(2, 4), waves=1):
    """A wave holds 4 rows of threads; waves sit side by side."""
    return ck_tile.TileDistribution(
        [],
        [[4, per_thread[0]], [waves, lanes // 4, per_thread[1]]],
        [[2], [1, 2]],
        [[0], [0, 1]],
        [1, 2],
        [1, 2],
    )
