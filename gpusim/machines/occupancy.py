"""How many blocks of a kernel a multiprocessor holds at once."""

from __future__ import annotations

from dataclasses import dataclass

from gpusim.machines.parts import Multiprocessor


@dataclass(frozen=True)
class Occupancy:
    blocks_per_multiprocessor: int
    warps_per_multiprocessor: int
    fraction: float  # of the warps that a multiprocessor can hold
    limiter: str  # "warp slots", "block slots", "barriers", "registers" or "shared memory"
    resident_blocks: int  # on the whole chip
    registers: int  # for each thread, after spilling
    spills: bool


def round_up(value: int, granule: int) -> int:
    return -(-value // granule) * granule


def most_registers(unit: Multiprocessor, warp_size: int, warps: int) -> int:
    """The registers that each thread can have if one block of `warps` is to fit."""
    warps_per_scheduler = -(-warps // unit.schedulers)
    each = unit.registers // (unit.schedulers * warps_per_scheduler * warp_size)
    return each - each % unit.register_granule


def shared_footprint(unit: Multiprocessor, shared_bytes: int) -> int:
    return round_up(shared_bytes + unit.shared_reserved, unit.shared_granule)


def blocks_by_limit(
    unit: Multiprocessor, warp_size: int, warps: int, registers: int, shared_bytes: int
) -> dict[str, int]:
    """The blocks that each resource has room for. Each scheduler has its own register file."""
    warp_registers = round_up(max(registers, 1), unit.register_granule) * warp_size
    warps_by_registers = unit.registers // unit.schedulers // warp_registers * unit.schedulers
    limits = {"warp slots": unit.warps // warps, "block slots": unit.blocks}
    if warps > 1:
        limits["barriers"] = unit.barriers
    limits["registers"] = warps_by_registers // warps
    if footprint := shared_footprint(unit, shared_bytes):
        limits["shared memory"] = unit.shared_bytes // footprint
    return limits
