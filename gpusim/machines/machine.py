"""A machine: everything that the simulator knows about one GPU."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from gpusim.errors import LaunchError
from gpusim.machines import occupancy, parts
from gpusim.machines.schema import Flag, Section, Text, number, one_of, require, whole

_MOST_CACHE_LINES = 1 << 23  # the timing model keeps 16 bytes for each
_MOST_WARPS = 1 << 16


class Provenance(NamedTuple):
    """Where the figure at a dotted key of the machine's file came from."""

    key: str
    status: str  # "measured", "documented" or "assumed"
    source: str


@dataclass(frozen=True, repr=False)
class Machine(Section):
    """Get one from `load_machine`; vary it with a file of your own or `dataclasses.replace`."""

    name: Text
    description: Text
    timing_note: Text
    instruction_set: Annotated[str, one_of("nvidia", "amd")]
    warp_size: Annotated[int, one_of(32, 64)]
    lockstep: Flag  # whether a warp's lanes share one program counter
    multiprocessors: Annotated[int, whole(1, 1024)]
    clock_mhz: Annotated[float, number(1, 100_000)]
    limits: parts.Limits
    multiprocessor: parts.Multiprocessor
    shared: parts.Shared
    memory: parts.Memory
    l1: parts.L1
    l2: parts.L2
    l3: parts.L3
    dram: parts.Dram
    dispatch: parts.Dispatch
    compiler: parts.Compiler
    operations: parts.Operations
    provenance: tuple[Provenance, ...] = field(default=(), compare=False)

    def __hash__(self) -> int:
        return hash((self.name, self.warp_size, self.multiprocessors))

    def __repr__(self) -> str:
        return f"<Machine {self.name}: {self.description}>"

    def check(self) -> None:
        require(
            self.shared.lanes == self.warp_size,
            f"warp_size ({self.warp_size}) must equal shared.lanes ({self.shared.lanes})",
        )
        self._check_largest_block()
        self._check_caches()
        require(
            self.multiprocessors * self.multiprocessor.warps <= _MOST_WARPS,
            f"multiprocessors ({self.multiprocessors}) times multiprocessor.warps "
            f"({self.multiprocessor.warps}) must be at most {_MOST_WARPS:,}",
        )

    def _check_largest_block(self) -> None:
        limits, unit = self.limits, self.multiprocessor
        warps = -(-limits.threads_per_block // self.warp_size)
        largest = f"limits.threads_per_block ({limits.threads_per_block})"
        require(
            warps <= unit.warps,
            f"{largest} needs {warps} warps, but multiprocessor.warps is {unit.warps}",
        )
        require(
            occupancy.most_registers(unit, self.warp_size, warps) > 0,
            f"{largest} needs more than multiprocessor.registers ({unit.registers:,})",
        )
        footprint = occupancy.shared_footprint(unit, limits.shared_bytes_per_block)
        require(
            footprint <= unit.shared_bytes,
            f"limits.shared_bytes_per_block ({limits.shared_bytes_per_block:,}) takes "
            f"{footprint:,} bytes, but multiprocessor.shared_bytes is {unit.shared_bytes:,}",
        )

    def _check_caches(self) -> None:
        line, l1, l2, l3, dram = self.memory.line_bytes, self.l1, self.l2, self.l3, self.dram
        for key, size, least, most in (
            ("l1", l1.bytes, l1.ways * line, _MOST_CACHE_LINES * line // self.multiprocessors),
            ("l2", l2.bytes, l2.partitions * l2.ways * line, _MOST_CACHE_LINES * line),
            ("l3", l3.bytes, l3.ways * line * bool(l3.bytes), _MOST_CACHE_LINES * line),
        ):
            require(
                least <= size <= most,
                f"{key}.bytes ({size:,}) must be from {least:,} (one set of {line}-byte lines) "
                f"to {most:,} ({_MOST_CACHE_LINES:,} lines on the chip)",
            )
        require(
            self.memory.sector_bytes <= dram.fetch_bytes <= line,
            f"dram.fetch_bytes ({dram.fetch_bytes}) must be from memory.sector_bytes "
            f"({self.memory.sector_bytes}) to memory.line_bytes ({line})",
        )
        require(
            l1.latency <= l2.latency <= dram.latency,
            f"l1.latency ({l1.latency}), l2.latency ({l2.latency}) and dram.latency "
            f"({dram.latency}) are each a load's whole time, so none may be below the one before",
        )

    def occupancy(self, threads: int, registers: int, shared_bytes: int) -> occupancy.Occupancy:
        """How many such blocks run at once. Registers that would not fit are spilled."""
        limits, unit = self.limits, self.multiprocessor
        if not 1 <= threads <= limits.threads_per_block:
            raise LaunchError(
                f"a block on {self.name} has 1 to {limits.threads_per_block} threads, not {threads}"
            )
        if not 0 <= shared_bytes <= limits.shared_bytes_per_block:
            raise LaunchError(
                f"a block on {self.name} has at most {limits.shared_bytes_per_block:,} bytes of "
                f"shared memory, not {shared_bytes:,}"
            )
        warps = -(-threads // self.warp_size)
        fitting = occupancy.most_registers(unit, self.warp_size, warps)
        kept = min(registers, limits.registers_per_thread, fitting)
        room = occupancy.blocks_by_limit(unit, self.warp_size, warps, kept, shared_bytes)
        limiter, blocks = min(room.items(), key=lambda item: item[1])
        return occupancy.Occupancy(
            blocks_per_multiprocessor=blocks,
            warps_per_multiprocessor=blocks * warps,
            fraction=blocks * warps / unit.warps,
            limiter=limiter,
            resident_blocks=blocks * self.multiprocessors,
            registers=kept,
            spills=kept < registers,
        )
