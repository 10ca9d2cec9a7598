"""The recorded warp instructions, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.ir import types

MOST_INSTRUCTIONS = 1 << 22
MOST_BYTES = 1 << 30

Indices = NDArray[np.int64]
Bools = NDArray[np.bool_]

NO_ROWS: Indices = np.zeros(0, np.int64)

ROW = np.dtype([("mask", "u8"), ("block", "u4"), ("warp", "u4"), ("pc", "u4"), ("start", "u4")])
"""One warp's instruction. `start` is the first of its lines in `words`."""

TIME = np.dtype([("cycle", "i8"), ("stalled", "i4"), ("cause", "i4")])
"""When it issued, or -1; how long it waited before that, and for what."""


def lanes_of(masks: Any, width: int) -> Bools:
    """Masks as booleans, along one more axis."""
    bits = np.ascontiguousarray(masks, "<u8").view(np.uint8)
    lanes = np.unpackbits(bits, bitorder="little").view(np.bool_)
    return lanes.reshape(*np.shape(masks), 64)[..., :width]


def typed(words: NDArray[np.uint32], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values whose one or two words lie along the last axis but one."""
    bits = words[..., 0, :].astype(np.uint64)
    if dtype.itemsize == 8:
        bits |= words[..., 1, :].astype(np.uint64) << np.uint64(32)
    return bits.astype(types.UNSIGNED[dtype.itemsize]).view(dtype)


@dataclass(frozen=True, eq=False)
class Log:
    """Rows in the order of execution. A line of `words` has a word for each lane."""

    rows: NDArray[np.void]
    words: NDArray[np.uint32]

    @property
    def width(self) -> int:
        return int(self.words.shape[1])

    def lines(self, rows: Any, first: int, count: int) -> NDArray[np.uint32]:
        """Some operands of each row: an array of (rows, count, lanes)."""
        starts = np.asarray(self.rows["start"][rows], np.int64)
        return self.words.take(starts[..., None] + np.arange(first, first + count), axis=0)

    def active(self, rows: Any) -> Bools:
        return lanes_of(self.rows["mask"][rows], self.width)

    def with_lane(self, rows: Indices, lane: int) -> Indices:
        return rows.compress(self.rows["mask"][rows] >> np.uint64(lane) & np.uint64(1) != 0)


def grouped(keys: NDArray[Any]) -> dict[int, Indices]:
    """The positions of each key, in order."""
    if len(keys) and keys.min() >= 0 and keys.max() < 1 << 16:
        keys = keys.astype(np.uint16)  # which NumPy sorts in linear time
    order = np.argsort(keys, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {int(keys[part[0]]): part for part in parts if len(part)}
