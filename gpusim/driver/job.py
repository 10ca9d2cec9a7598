"""What a front end hands to the driver."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from gpusim.ir.nodes import Dim3
from gpusim.ir.types import DType
from gpusim.layout import AnyLayout
from gpusim.lower.program import Program
from gpusim.machines import Machine, Occupancy


@dataclass(frozen=True)
class GlobalArray:
    name: str
    array: NDArray[Any]
    parameter: int  # the one that takes its address
    written: bool
    buffer: int = -1  # its number in the IR's accesses; -1 if any of them may touch it


@dataclass(frozen=True)
class BlockTensor:
    """A tensor in a block's shared or local memory, for naming the element at an address."""

    name: str
    space: str
    start: int  # bytes
    dtype: DType
    layout: AnyLayout
    thread_stride: int = 0  # bytes, in local memory


@dataclass(frozen=True)
class Job:
    name: str
    program: Program
    machine: Machine
    grid: Dim3
    block: Dim3
    parameter_bits: list[int]
    arrays: list[GlobalArray]
    max_steps: int
    tensors: tuple[BlockTensor, ...] = ()

    @property
    def threads(self) -> int:
        """In one block."""
        return math.prod(self.block)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def occupancy(self) -> Occupancy:
        program = self.program
        return self.machine.occupancy(self.threads, program.registers, program.shared_bytes)


@dataclass(frozen=True, eq=False)
class Selection:
    """Blocks to record, in order. Past `limit` warp instructions, a strict one is refused."""

    blocks: NDArray[Any]
    limit: int
    strict: bool = False

    def refusal(self, job: Job) -> str:
        advice = "record fewer blocks, as in record=[0]"
        if len(self.blocks) == 1:
            advice = "this one block is too long, so record a smaller problem"
        return (
            f"the trace of {job.name} would pass the limit of {self.limit:,} warp instructions or "
            f"1 GiB; {advice}"
        )


def coordinates(index: int, extents: Dim3) -> Dim3:
    """A thread's or block's x, y and z, from its linear index."""
    return index % extents[0], index // extents[0] % extents[1], index // (extents[0] * extents[1])
