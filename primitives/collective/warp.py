"""Collectives within a warp, or within each group of `width` lanes. All its lanes must call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import gpusim as gs

Operator = Callable[[Any, Any], Any]


def block_threads() -> int:
    return math.prod(gs.block_dim)


def _checked(width: int | None) -> int:
    width = gs.warp_size() if width is None else operator.index(width)
    if not 1 <= width <= gs.warp_size() or width.bit_count() != 1:
        raise gs.CompileError(f"width is a power of two up to {gs.warp_size()}, not {width}")
    return width


def _doubling(width: int) -> list[int]:
    """1, 2, 4, ... below `width`."""
    return [1 << step for step in range((width - 1).bit_length())]


@gs.device
def lanes_present(width: int) -> Any:
    """In this lane's group: `width`, except where the block ends inside it."""
    if block_threads() % width == 0:
        return width
    first = gs.warp_id() * gs.warp_size() + (gs.lane_id() & -width)
    return min(block_threads() - first, width)


@gs.device
def warp_reduce(
    value: Any,
    op: Operator = operator.add,
    *,
    width: int | None = None,
    valid: Any = None,
    broadcast: bool = True,
) -> Any:
    """The first `valid` lanes' values combined; without `broadcast`, in the first lane only.

    After the step at distance d, each lane at a multiple of 2d holds the result for 2d lanes.
    """
    width = _checked(width)
    present = lanes_present(width)
    valid = present if valid is None else min(valid, present)
    is_constant = isinstance(valid, int)
    for distance in _doubling(valid if is_constant else width):
        later = gs.shuffle_down(value, distance, width)
        # When every lane is valid, what those near the end combine never reaches the first.
        if (is_constant and valid == width) or gs.lane_id() % width + distance < valid:
            value = op(value, later)
    return warp_broadcast(value, 0, width=width) if broadcast else value


@gs.device
def warp_scan(value: Any, op: Operator = operator.add, *, width: int | None = None) -> Any:
    """The values of the lanes up to and including this one, combined."""
    width = _checked(width)
    for distance in _doubling(min(width, block_threads())):
        earlier = gs.shuffle_up(value, distance, width)
        if gs.lane_id() % width >= distance:
            value = op(earlier, value)
    return value


@gs.device
def warp_exclusive_scan(
    value: Any, op: Operator = operator.add, initial: Any = 0, *, width: int | None = None
) -> Any:
    """`initial` and the values of the lanes before this one, combined."""
    width = _checked(width)
    before = gs.shuffle_up(warp_scan(value, op, width=width), 1, width)
    return op(initial, before) if gs.lane_id() % width else initial


def warp_broadcast(value: Any, lane: Any = 0, *, width: int | None = None) -> Any:
    """The value of one lane."""
    return gs.shuffle(value, lane, width)


@gs.device
def dpp_reduce(value: Any, op: Operator = operator.add, *, broadcast: bool = True) -> Any:
    """A whole AMD wave's values combined, in lane 63, without a trip through LDS.

    Four shifts leave each row of 16's result in its last lane. That lane is then passed to the
    next row, and lane 31 to the upper half.
    """
    if gs.warp_size() != 64 or block_threads() % 64:
        raise gs.CompileError(
            f"dpp_reduce needs whole waves of 64 lanes, and this block has {block_threads()} "
            f"threads in warps of {gs.warp_size()}; use warp_reduce"
        )
    amd = gs.amd
    for control in (*map(amd.row_shr, (1, 2, 4, 8)), amd.ROW_BCAST15, amd.ROW_BCAST31):
        value = op(amd.dpp(value, value, control), value)
    return warp_broadcast(value, 63) if broadcast else value
