"""CK's warp shuffles. They wrap round the wave, where CUDA's keep the lane's own value."""

from __future__ import annotations

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.convert import Scalar, dtype_of


def warp_shuffle(value: Scalar, src_lane: Integer) -> Scalar:
    """The value of lane `src_lane`, modulo the wave. It may have any type."""
    return gs.shuffle(value, src_lane)


def warp_shuffle_down(value: Scalar, lane_delta: Integer) -> Scalar:
    return warp_shuffle(_one_register(value), gs.lane_id() + lane_delta)


def warp_shuffle_up(value: Scalar, lane_delta: Integer) -> Scalar:
    return warp_shuffle(_one_register(value), gs.lane_id() - lane_delta)


def _one_register(value: Scalar) -> Scalar:
    dtype = dtype_of(value)
    if dtype.itemsize != 4:
        raise gs.CompileError(
            f"warp_shuffle_down, warp_shuffle_up and block_tile_reduce_sync move 4 bytes, but "
            f"{dtype} has {dtype.itemsize}: convert first (acc_dtype=np.float32), or use "
            "warp_shuffle or block_tile_reduce_xor_sync, which take any type"
        )
    return value
