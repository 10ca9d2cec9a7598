"""ck_tile: windows, shuffles and reductions, and kernels composed of them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpusim as gs
from primitives import ck_tile
from primitives.catalog.registry import Case, entry, require, sample
from primitives.ck.indices import ceil_divide
from primitives.ck_tile import StaticDistributedTensor, TileDistribution, TileWindow


def widest_vector(array: NDArray[Any]) -> int:
    """The most elements that keep every row of a packed array aligned."""
    return math.gcd(int(array.shape[-1]), 16 // array.itemsize)


def row_distribution(machine: gs.Machine, width: int) -> TileDistribution:
    """8 rows on 2 x 2 waves. A wave takes two rows at a time, with a vector in each lane."""
    waves = TileDistribution([], [[2, 2], [2]], [[1, 2]], [[0, 0]], [1], [1])
    lanes = TileDistribution(
        [], [[2], [machine.warp_size // 2, width]], [[1, 2]], [[0, 0]], [2], [1]
    )
    return ck_tile.make_embed_tile_distribution_encoding(waves, lanes)


def window_on(
    tensor: gs.Tensor, distribution: TileDistribution, origin: tuple[Any, ...], invalid: float = 0
) -> TileWindow:
    """A window on a packed tensor, which need not consist of whole tiles."""
    lengths = distribution.lengths
    view = ck_tile.make_tensor_view(tensor, None, math.gcd(tensor.shape[-1], 16))
    ragged = [size % length != 0 for size, length in zip(tensor.shape, lengths, strict=True)]
    view = ck_tile.pad_tensor_view(view, lengths, ragged, invalid_value=invalid)
    return ck_tile.make_tile_window(view, lengths, origin, distribution)


def by_rows(kernel: gs.Kernel, *args: Any, expected: Any, tolerance: float = 0) -> Case:
    """Each block takes one tile's rows of the first argument. The last is the distribution."""
    x, *_, distribution = args
    blocks = ceil_divide(len(x), distribution.lengths[0])
    return Case(kernel, blocks, distribution.num_threads, args, [expected], tolerance)


@gs.kernel
def add_magnitudes(x: gs.Tensor, y: gs.Tensor, distribution: TileDistribution) -> None:
    rows, columns = distribution.lengths
    source, target = (window_on(t, distribution, (gs.block_idx.x * rows, 0)) for t in (x, y))
    for _ in gs.loop(0, x.shape[1], columns):
        tile = ck_tile.load_tile(source)
        ck_tile.tile_elementwise_inout(abs, tile)
        ck_tile.update_tile(target, tile, dst_in_mem_op="add")
        ck_tile.move_tile_window(source, (0, columns))
        ck_tile.move_tile_window(target, (0, columns))


@entry({"rows": 13, "columns": 300}, {"rows": 8, "columns": 77, "dtype": "int16"})
def ck_tile_update(
    machine: gs.Machine, *, rows: int = 1024, columns: int = 1024, dtype: Any = "float32"
) -> Case:
    """Adds `abs(x)` to `y` with moving windows, load_tile and update_tile."""
    x, y = (sample((rows, columns), dtype, seed) for seed in range(2))
    distribution = row_distribution(machine, widest_vector(x))
    return by_rows(add_magnitudes, x, y, distribution, expected=(y, y + abs(x)))


@gs.kernel
def rotate_lanes(x: gs.Tensor, out: gs.Tensor, delta: int) -> None:
    wave, lane = gs.block_idx.x, gs.lane_id()
    value = x[wave, lane]
    out[0, wave, lane] = ck_tile.warp_shuffle_down(value, delta)
    out[1, wave, lane] = ck_tile.warp_shuffle_up(value, delta)
    out[2, wave, lane] = ck_tile.warp_shuffle(value, delta)


@entry({"waves": 2, "delta": 70})
def ck_tile_warp_shuffle(machine: gs.Machine, *, waves: int = 64, delta: int = 5) -> Case:
    """Shuffles down, up and from one lane; all three wrap round the wave."""
    lanes = machine.warp_size
    x, out = sample((waves, lanes), np.float32), np.zeros((3, waves, lanes), np.float32)
    expected = np.array(
        [np.roll(x, -delta, 1), np.roll(x, delta, 1), x[:, [delta % lanes] * lanes]]
    )
    return Case(rotate_lanes, waves, lanes, (x, out, delta), [(out, expected)])


@gs.kernel
def transpose_in_registers(
    src: gs.Tensor, dst: gs.Tensor, by_row: TileDistribution, by_column: TileDistribution
) -> None:
    lengths = by_row.lengths
    origin = (gs.block_idx.y * lengths[0], gs.block_idx.x * lengths[1])
    tile = ck_tile.load_tile(window_on(src, by_row, origin))
    shuffled = ck_tile.make_static_distributed_tensor(dst.dtype, by_column)
    ck_tile.shuffle_tile(shuffled, tile)

    # Seen with its dims swapped, `dst` has the shape of `src`, and its vectors run down columns.
    view = ck_tile.make_tensor_view(dst, None, math.gcd(dst.shape[-1], 16))
    keep = [ck_tile.make_pass_through_transform(length) for length in dst.shape]
    view = ck_tile.transform_tensor_view(view, keep, [[0], [1]], [[1], [0]])
    view = ck_tile.pad_tensor_view(view, lengths)
    ck_tile.store_tile(ck_tile.make_tile_window(view, lengths, origin), shuffled)


@entry(
    {"rows": 72, "columns": 200},
    {"rows": 37, "columns": 50, "side": 2},
    {"rows": 64, "columns": 96, "side": 4, "dtype": "int8"},
    {"rows": 40, "columns": 36, "side": 4, "dtype": "float32"},
)
def ck_tile_transpose(
    machine: gs.Machine,
    *,
    rows: int = 1024,
    columns: int = 1024,
    side: int = 8,
    dtype: Any = "float16",
) -> Case:
    """Transposes with shuffle_tile: each thread turns a `side` x `side` block in its registers."""
    require(side in (2, 4, 8, 16), f"side must be 2, 4, 8 or 16, not {side}")
    threads: tuple[Any, Any, Any, Any] = (
        [],
        [[2, machine.warp_size // 8, side], [8, side]],
        [[1], [1, 2]],
        [[0], [1, 0]],
    )
    by_row = TileDistribution(*threads, [1, 2], [2, 1])
    by_column = TileDistribution(*threads, [2, 1], [1, 2])
    src, dst = sample((rows, columns), dtype), np.zeros((columns, rows), dtype)
    grid = tuple(map(ceil_divide, src.shape, by_row.lengths))[::-1]
    args = (src, dst, by_row, by_column)
    return Case(transpose_in_registers, grid, by_row.num_threads, args, [(dst, src.T)])


@gs.kernel
def max_of_rows(
    x: gs.Tensor,
    out: gs.Tensor,
    butterfly: gs.Const,
    broadcast: gs.Const,
    passes: gs.Const,
    distribution: TileDistribution,
) -> None:
    rows, columns = distribution.lengths
    for step in gs.loop(passes) if passes > 1 else [0]:
        top = (gs.block_idx.x * passes + step) * rows
        window = window_on(x, distribution, (top, 0), -math.inf)
        first = ck_tile.load_tile(window)
        acc = ck_tile.block_tile_reduce(first, (1,), max, -math.inf, acc_dtype=out.dtype)
        for _ in gs.loop(columns, x.shape[1], columns):
            ck_tile.move_tile_window(window, (0, columns))
            ck_tile.block_tile_reduce(acc, ck_tile.load_tile(window), (1,), max)
        if butterfly:
            ck_tile.block_tile_reduce_xor_sync(acc, max)
        else:
            ck_tile.block_tile_reduce_sync(acc, max, broadcast)
        ck_tile.block_tile_reduce_cross_warp_sync(acc, max)
        ck_tile.store_tile(window_on(out, acc.distribution, (top,)), acc)


@entry(
    {"rows": 13, "columns": 300, "broadcast": False, "dtype": "bfloat16"},
    {"rows": 9, "columns": 77, "butterfly": True, "dtype": "int8"},
    {"rows": 41, "columns": 100, "passes": 3},
)
def ck_tile_reduce(
    machine: gs.Machine,
    *,
    rows: int = 1024,
    columns: int = 1024,
    butterfly: bool = False,
    broadcast: bool = True,
    passes: int = 1,
    dtype: Any = "float32",
) -> Case:
    """Row maxima: in each thread, across lanes by a tree or a butterfly, then across waves."""
    require("float8" not in dtype.name, "the padding is minus infinity, so dtype cannot be fp8")
    x, out = sample((rows, columns), dtype), np.zeros(rows, np.float32)
    distribution = row_distribution(machine, widest_vector(x))
    args = (x, out, butterfly, broadcast, passes, distribution)
    blocks = ceil_divide(rows, passes * distribution.lengths[0])
    return Case(max_of_rows, blocks, distribution.num_threads, args, [(out, x.max(axis=1))])


def load_float32(
    x: gs.Tensor, distribution: TileDistribution, left: Any, invalid: float = 0
) -> StaticDistributedTensor:
    """The tile of this block's rows that starts at column `left`."""
    window = window_on(x, distribution, (gs.block_idx.x * distribution.lengths[0], left), invalid)
    return ck_tile.cast_tile(ck_tile.load_tile(window), np.float32)


def store_as(y: gs.Tensor, tile: StaticDistributedTensor, left: Any) -> None:
    origin = (gs.block_idx.x * tile.distribution.lengths[0], left)
    ck_tile.store_tile(window_on(y, tile.distribution, origin), ck_tile.cast_tile(tile, y.dtype))


def with_rows(
    op: Any, tile: StaticDistributedTensor, *rows: StaticDistributedTensor
) -> StaticDistributedTensor:
    """`op(element, its row's values)` for each element of a tile."""
    for index in tile.distribution.distributed_indices():
        tile[index] = op(tile[index], *(row[index[:1]] for row in rows))
    return tile


@gs.device
def reduce_rows(
    x: gs.Tensor, distribution: TileDistribution, op: Any, identity: float, tile_at: Any
) -> StaticDistributedTensor:
    """Fold `tile_at(left)` over the whole width of `x`. Every thread gets its rows' results."""
    reduced = ck_tile.make_reduce_tile_distribution_encoding(distribution, (1,))
    acc = ck_tile.make_static_distributed_tensor(np.float32, reduced)
    ck_tile.set_tile(acc, identity)
    for left in gs.loop(0, x.shape[1], distribution.lengths[1]):
        ck_tile.block_tile_reduce(acc, tile_at(left), (1,), op)
    ck_tile.block_tile_reduce_sync(acc, op)
    ck_tile.block_tile_reduce_cross_warp_sync(acc, op)
    return acc


@gs.kernel
def softmax_rows(x: gs.Tensor, y: gs.Tensor, distribution: TileDistribution) -> None:
    def scores(left: Any) -> StaticDistributedTensor:
        return load_float32(x, distribution, left, -math.inf)  # padding adds exp(-inf) = 0

    def weights(left: Any) -> StaticDistributedTensor:
        return with_rows(lambda score, top: math.exp(score - top), scores(left), largest)

    largest = reduce_rows(x, distribution, max, -math.inf, scores)
    total = reduce_rows(x, distribution, operator.add, 0, weights)
    scale = ck_tile.tile_elementwise_in(lambda value: 1 / value, total)
    for left in gs.loop(0, x.shape[1], distribution.lengths[1]):
        store_as(y, with_rows(operator.mul, weights(left), scale), left)


def real_rows(shape: tuple[int, int], dtype: Any) -> tuple[NDArray[Any], float]:
    """Negative inputs, on which zeros in the padding would show, and their tolerance."""
    tolerances = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}
    require(dtype.name in tolerances, f"dtype must be one of {', '.join(tolerances)}, not {dtype}")
    return (sample(shape, np.float32) / 16 - 8).astype(dtype), tolerances[dtype.name]


@entry({"rows": 13, "columns": 77}, {"rows": 9, "columns": 520, "dtype": "float16"})
def ck_tile_softmax(
    machine: gs.Machine, *, rows: int = 500, columns: int = 1000, dtype: Any = "float32"
) -> Case:
    """Softmax of rows of any length, which are padded with minus infinity."""
    x, tolerance = real_rows((rows, columns), dtype)
    y, weights = np.zeros_like(x), np.exp(x.astype(np.float64))
    expected = weights / weights.sum(axis=1, keepdims=True)
    distribution = row_distribution(machine, widest_vector(x))
    return by_rows(softmax_rows, x, y, distribution, expected=(y, expected), tolerance=tolerance)


@gs.kernel
def normalise_rows(
    x: gs.Tensor,
    gamma: gs.Tensor,
    beta: gs.Tensor,
    y: gs.Tensor,
    epsilon: float,
    distribution: TileDistribution,
) -> None:
    columns = x.shape[1]

    def centred(left: Any) -> StaticDistributedTensor:
        tile = load_float32(x, distribution, left)
        return with_rows(operator.sub, tile, mean)

    def squares(left: Any) -> StaticDistributedTensor:
        tile = ck_tile.tile_elementwise_in(lambda value: value * value, centred(left))
        ck_tile.set_tile_if(tile, 0, lambda at: left + at[1] >= columns)
        return tile

    mean = reduce_rows(
        x, distribution, operator.add, 0, lambda at: load_float32(x, distribution, at)
    )
    ck_tile.tile_elementwise_inout(lambda total: total / columns, mean)
    scale = reduce_rows(x, distribution, operator.add, 0, squares)
    ck_tile.tile_elementwise_inout(lambda total: gs.rsqrt(total / columns + epsilon), scale)

    per_column = ck_tile.make_reduce_tile_distribution_encoding(distribution, (0,))
    for left in gs.loop(0, columns, distribution.lengths[1]):
        tile = with_rows(operator.mul, centred(left), scale)
        gain, bias = (ck_tile.load_tile(window_on(t, per_column, (left,))) for t in (gamma, beta))
        scale_columns(tile, gain, bias)
        store_as(y, tile, left)


@gs.device
def scale_columns(
    tile: StaticDistributedTensor, gain: StaticDistributedTensor, bias: StaticDistributedTensor
) -> None:
    def visit(index: Any) -> None:
        tile[index] = tile[index] * gain[index[1:]] + bias[index[1:]]

    ck_tile.sweep_tile(tile, visit)


@entry({"rows": 13, "columns": 77}, {"rows": 9, "columns": 520, "dtype": "bfloat16"})
def ck_tile_layer_norm(
    machine: gs.Machine,
    *,
    rows: int = 512,
    columns: int = 768,
    epsilon: float = 1e-5,
    dtype: Any = "float32",
) -> Case:
    """Layer norm: each row's mean, then its variance, then a gain and a bias for each column."""
    x, tolerance = real_rows((rows, columns), dtype)
    gamma, beta = (sample(columns, np.float32, seed) / 64 for seed in (1, 2))
    wide, y = x.astype(np.float64), np.zeros_like(x)
    centred = wide - wide.mean(axis=1, keepdims=True)
    expected = centred / np.sqrt(wide.var(axis=1, keepdims=True) + epsilon) * gamma + beta
    distribution = row_distribution(machine, widest_vector(x))
    args = (x, gamma, beta, y, epsilon, distribution)
    return by_rows(normalise_rows, *args, expected=(y, expected), tolerance=tolerance)
