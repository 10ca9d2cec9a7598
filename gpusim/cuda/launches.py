"""A launch as the card sees it, and what the card says of it."""

from __future__ import annotations

from dataclasses import dataclass

from gpusim.cuda.image import Bytes
from gpusim.ir.nodes import Dim3


@dataclass(frozen=True)
class Binary:
    entry: str
    cubin: bytes


@dataclass(frozen=True)
class CardLaunch:
    """Plain data, so that another process can repeat it under a profiler."""

    name: str
    binary: Binary
    grid: Dim3
    block: Dim3
    shared_bytes: int
    parameters: tuple[int, ...]
    addresses: frozenset[int]  # the parameters that are offsets into `data`
    data: Bytes  # device memory at the start


@dataclass(frozen=True)
class DeviceRun:
    """One launch on a real GPU."""

    card: str
    microseconds: float  # between two events, from empty caches
    emulated: bool  # warps of 32 lanes stood in for wavefronts of 64

    def as_dict(self) -> dict[str, object]:
        return vars(self) | ({"microseconds": None} if self.emulated else {})

    def __str__(self) -> str:
        if self.emulated:
            return (
                f"Ran on {self.card} as an emulation, one warp carrying each 64-lane wavefront. "
                "That shows the values, and nothing about time on AMD hardware."
            )
        return f"Ran on {self.card} in {self.microseconds:,.1f} us."
