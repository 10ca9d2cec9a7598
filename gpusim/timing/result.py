"""What the timing model says of a launch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Timing:
    cycles: int  # the whole launch, from empty caches
    launch_cycles: int  # the part of `cycles` that any launch pays
    stalls: dict[str, NDArray[np.int64]]  # reason -> warp-cycles, by the pc that is to blame
    utilisation: dict[str, float]  # resource -> busy share of the cycles after the launch cost
    l1_hit_rate: float  # of the sectors loaded; 0 if there were none
    l2_hit_rate: float  # of the sectors that missed L1
    dram_read_bytes: int
    dram_write_bytes: int  # stores that are still in L2 at the end are not among them
    bound: str  # a sentence on what bounds the kernel


@dataclass(frozen=True, eq=False)
class Issues:
    """The instructions of the recorded blocks, warp after warp, each in its warp's order."""

    warps: NDArray[np.int64]  # counted over the recorded blocks
    cycles: NDArray[np.int64]  # at which each issued, not counting the launch cost
    stalled: NDArray[np.int64]  # the cycles that it waited before that
    causes: NDArray[np.int64]  # of the largest part of that wait: an index into `reasons`
    reasons: tuple[str, ...]  # the first is empty, for no wait

    @property
    def columns(self) -> tuple[NDArray[np.int64], ...]:
        return self.cycles, self.stalled, self.causes
