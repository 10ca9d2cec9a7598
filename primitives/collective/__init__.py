"""Reductions, scans and broadcasts over a warp or a block.

A value is a number or a tuple of numbers. An operator must be associative, and need not be
commutative: values are combined in the order of their threads.
"""

from primitives.collective.block import (
    block_broadcast,
    block_exclusive_scan,
    block_reduce,
    block_scan,
)
from primitives.collective.operators import Indexed, Welford, argmax, argmin
from primitives.collective.warp import (
    dpp_reduce,
    warp_broadcast,
    warp_exclusive_scan,
    warp_reduce,
    warp_scan,
)

__all__ = [
    "Indexed",
    "Welford",
    "argmax",
    "argmin",
    "block_broadcast",
    "block_exclusive_scan",
    "block_reduce",
    "block_scan",
    "dpp_reduce",
    "warp_broadcast",
    "warp_exclusive_scan",
    "warp_reduce",
    "warp_scan",
]
