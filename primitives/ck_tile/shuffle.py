"""Transposing inside a thread's registers: `shuffle_tile`, and the byte permutes under it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

import gpusim as gs
from primitives.ck.convert import Scalar, type_convert
from primitives.ck_tile.distribution import Component, TileDistribution
from primitives.ck_tile.tensor import StaticDistributedTensor, require_tiles

# A selector has a digit for each byte of the result: 0-3 pick from one word, 4-7 from the other.
_LOW_HALVES, _HIGH_HALVES = 0x5410, 0x7632
_LOW_BYTES_INTERLEAVED, _HIGH_BYTES_INTERLEAVED = 0x5140, 0x7362
_MIDDLE_BYTES_SWAPPED = 0x3120


def shuffle_tile(out: StaticDistributedTensor, tile: StaticDistributedTensor) -> None:
    """Convert `tile` to the type of `out`, and reorder it to `out`'s Ys. No data crosses lanes.

    Each side holds vectors along its last Y. For every combination of the other Ys, the block that
    those two span is transposed.
    """
    require_tiles(out, tile)
    source, target = tile.distribution, out.distribution
    _require_reordering(source, target)
    values = [type_convert(value, out.dtype) for value in tile.values()]
    inner, outer = source.ys[-1], target.ys[-1]
    others = [y for y in source.ys if y not in (inner, outer)]
    inners, outers = (range(source.length_of[y]) for y in (inner, outer))
    for digits in product(*map(range, source.lengths_of(others))):
        block: dict[Component, int] = dict(zip(others, digits, strict=True))
        places = [[block | {outer: row, inner: column} for column in inners] for row in outers]
        vectors = [[values[source.join(place, source.ys)] for place in row] for row in places]
        for column, vector in enumerate(transpose_vectors(vectors)):
            for row, value in enumerate(vector):
                out.thread_buffer[target.join(places[row][column], target.ys)] = value
    out.mark_computed_from([tile])


def _require_reordering(source: TileDistribution, target: TileDistribution) -> None:
    for name in ("rs_lengths", "hs_lengthss", "ps_to_rhss_major", "ps_to_rhss_minor"):
        if getattr(source, name) != getattr(target, name):
            raise gs.CompileError(
                f"shuffle_tile moves no data between threads, so {name} must match, but it is "
                f"{getattr(source, name)} in the input and {getattr(target, name)} in the output: "
                "go through shared memory instead"
            )
    if not source.ys or sorted(source.ys) != sorted(target.ys):
        before, after = (", ".join(map(str, side.ys)) or "none" for side in (source, target))
        raise gs.CompileError(
            f"shuffle_tile needs the same Ys in another order, but the input has {before} "
            f"and the output {after}"
        )
    if source.ys[-1] == target.ys[-1] and source.ys_lengths[-1] > 1:
        raise gs.CompileError(
            f"the last Y of both tiles is {source.ys[-1]}, of length {source.ys_lengths[-1]}, so "
            "shuffle_tile has no vectors to transpose: use cast_tile, or copy in a sweep_tile"
        )


def transpose_vectors(vectors: Sequence[Sequence[Scalar]]) -> list[tuple[Scalar, ...]]:
    """Turn NX vectors of NY elements into NY vectors of NX."""
    rows, lengths = len(vectors), sorted({len(vector) for vector in vectors})
    if len(lengths) != 1 or not lengths[0]:
        raise gs.CompileError(f"cannot transpose {rows} vectors of lengths {lengths}")
    columns, dtype = lengths[0], vectors[0][0].dtype
    if dtype.itemsize >= 4:
        return list(zip(*vectors, strict=True))  # whole registers only change their names
    if rows % 2 or columns % 2:
        raise gs.CompileError(
            f"cannot transpose {rows} vectors of {columns} {dtype}: elements that share a register "
            "move in blocks, so both numbers must be even"
        )
    side = 4 if dtype.itemsize == 1 and rows % 4 == columns % 4 == 0 else 2
    result: list[tuple[Scalar, ...]] = [()] * columns
    for top, left in product(range(0, rows, side), range(0, columns, side)):
        block = [
            value for vector in vectors[top : top + side] for value in vector[left : left + side]
        ]
        flat = _transpose_block(block)
        for column in range(side):
            result[left + column] += tuple(flat[column * side : (column + 1) * side])
    return result


def _transpose_block(block: list[Scalar]) -> list[Scalar]:
    """A square of narrow elements, row by row. It fills one, two or four registers."""
    dtype = block[0].dtype
    count = 4 // dtype.itemsize
    words = [gs.pack(block[at : at + count], np.uint32) for at in range(0, len(block), count)]
    if len(words) == 1:
        words = [gs.byte_perm(words[0], words[0], _MIDDLE_BYTES_SWAPPED)]
    elif len(words) == 2:
        words = _transpose_halves(*words)
    else:
        a, b, c, d = words
        words = [
            word
            for selector in (_LOW_BYTES_INTERLEAVED, _HIGH_BYTES_INTERLEAVED)
            for word in _transpose_halves(
                gs.byte_perm(a, b, selector), gs.byte_perm(c, d, selector)
            )
        ]
    return [value for word in words for value in gs.unpack(word, dtype)]


def _transpose_halves(first: Scalar, second: Scalar) -> list[Scalar]:
    return [gs.byte_perm(first, second, selector) for selector in (_LOW_HALVES, _HIGH_HALVES)]
