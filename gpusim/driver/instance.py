"""An engine set up for one job, and Python's view into it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.driver import memory
from gpusim.driver.job import Job
from gpusim.driver.progress import Progress
from gpusim.engine import costs, patterns
from gpusim.engine.arithmetic import run_arithmetic
from gpusim.engine.encode import encode
from gpusim.engine.interpreter import advance
from gpusim.engine.memory import run_memory
from gpusim.engine.state import (
    CHUNK,
    CHUNK_BYTES,
    IN_REGISTERS,
    IN_TABLES,
    MOST_LINES,
    Allocation,
    Code,
    Engine,
    Pattern,
    Slot,
    Split,
)
from gpusim.errors import LaunchError
from gpusim.lower.assemble import LONGEST_RUN
from gpusim.lower.program import ALLOCATION_SHIFT, FIRST_ARRAY, IDENTITIES, LOCAL, SHARED, Operand
from gpusim.machines.occupancy import round_up
from gpusim.native.structs import Table, address_of, aligned_zeros
from gpusim.trace.log import typed

QUANTUM = 4096  # steps in a block's turn
NEVER = 1 << 62  # steps
_STEPS_BETWEEN_POLLS = 1 << 18
_EVENT_BATCH = 1 << 15  # words: few enough to be still in the host's cache when they are read
_MOST_RESIDENT_BYTES = 1 << 32


class Instance:
    def __init__(self, job: Job, emitting: bool) -> None:
        self.job, machine, program = job, job.machine, job.program
        self.encoded = encoded = encode(program, machine, job.block)
        self.placements = memory.place([a.array for a in job.arrays], [a.name for a in job.arrays])
        shared_start = program.rows * encoded.row_bytes
        local_start = shared_start + round_up(program.shared_bytes, CHUNK_BYTES)
        slot_bytes = local_start + round_up(program.local_bytes * job.threads, CHUNK_BYTES)
        if slot_bytes > _MOST_RESIDENT_BYTES // 4:
            raise LaunchError(f"one block needs {slot_bytes:,} bytes, and the limit is 1 GiB")
        resident = min(
            job.blocks, job.occupancy.resident_blocks, _MOST_RESIDENT_BYTES // slot_bytes
        )
        splits_per_slot = min(job.threads, 4 * encoded.runs) + 1
        self.storage = aligned_zeros(resident * slot_bytes, np.uint8)
        self.tables = self._tables()
        self.code = Table(Code, len(encoded.code))
        self.code.rows[:] = encoded.code
        headroom = LONGEST_RUN * -(-job.threads // machine.warp_size) * (1 + MOST_LINES) + 8
        self.events = np.empty(_EVENT_BATCH + headroom if emitting else 1, np.int64)
        self.engine = Engine(
            bases=(0, address_of(self.tables)),
            code=self.code,
            block_mask=np.packbits(np.arange(32 * CHUNK) < job.threads, bitorder="little").view(
                "u4"
            ),
            grid=job.grid,
            blocks=job.blocks,
            warp_size=machine.warp_size,
            allocations=self._allocations(),
            allocation_count=FIRST_ARRAY + len(job.arrays),
            arithmetic_entry=run_arithmetic.address,
            memory_entry=run_memory.address,
            lane_groups=encoded.lane_groups,
            banks=machine.shared.banks,
            sector_shift=machine.memory.sector_bytes.bit_length() - 1,
            line_shift=machine.memory.line_bytes.bit_length() - 1,
            slots=Table(Slot, resident),
            splits=Table(Split, resident * splits_per_slot),
            storage=address_of(self.storage),
            slot_bytes=slot_bytes,
            shared_start=shared_start,
            local_start=local_start,
            splits_per_slot=splits_per_slot,
            resident=resident,
            slots_used=1,
            quantum=QUANTUM,
            patience=NEVER,
            step_limit=job.max_steps,
            events=self.events,
            emitting=emitting,
            event_limit=_EVENT_BATCH,
            patterns=Table(Pattern, 1 << patterns.PATTERN_BITS),
            scratch=np.zeros(costs.SCRATCH_WORDS, np.int64),
        )

    def _tables(self) -> NDArray[np.uint32]:
        tables = aligned_zeros(len(self.encoded.tables), np.uint32)
        tables[:] = self.encoded.tables
        chunks, bits = tables.reshape(-1, CHUNK), list(self.job.parameter_bits)
        for array, placement in zip(self.job.arrays, self.placements, strict=True):
            bits[array.parameter] = placement.first
        for word, chunk in self.encoded.parameters:
            chunks[chunk] = bits[word // 2] >> 32 * (word % 2) & 0xFFFFFFFF
        for axis, extent in zip("xyz", self.job.grid, strict=True):
            chunks[IDENTITIES.index(f"grid.{axis}")] = extent
        return tables

    def _allocations(self) -> Table[Allocation]:
        job = self.job
        table = Table(Allocation, FIRST_ARRAY + len(job.arrays))
        sizes = {SHARED: job.program.shared_bytes, LOCAL: job.program.local_bytes * job.threads}
        for number, size in sizes.items():
            table.rows[number] = (
                number << ALLOCATION_SHIFT,
                (number << ALLOCATION_SHIFT) + size,
                0,
            )
        for number, placement in enumerate(self.placements, FIRST_ARRAY):
            table.rows[number] = (placement.start, placement.end, placement.to_host)
        return table

    def step(self, progress: Progress | None) -> int:
        """Run the engine for a moment. Returns why it stopped."""
        engine = self.engine
        engine.pause_at = engine.steps + _STEPS_BETWEEN_POLLS
        status = advance(engine.address)
        if progress:
            progress.update(engine.finished_blocks, engine.steps)
        return status

    @property
    def block(self) -> int:
        """The linear index of the running block."""
        return int(self.engine.slots[self.engine.slot].block)

    @property
    def slot_storage(self) -> NDArray[np.uint8]:
        engine = self.engine
        return self.storage[engine.slot * engine.slot_bytes :][: engine.slot_bytes]

    def splits(self) -> NDArray[np.void]:
        """The running block's parked splits."""
        engine = self.engine
        rows: NDArray[np.void] = engine.splits.rows
        return rows[engine.slot * engine.splits_per_slot :][: engine.slots[engine.slot].splits]

    def words(self, operand: Operand, threads: NDArray[np.intp]) -> NDArray[np.uint32]:
        """An operand's word in these threads of the running block."""
        base, offset, step = self.encoded.places[operand]
        memory = {IN_REGISTERS: self.slot_storage.view(np.uint32), IN_TABLES: self.tables}[base]
        return memory.take((offset + step * (threads // CHUNK)) // 4 + threads % CHUNK)

    def witnesses(self, pc: int, threads: NDArray[np.intp]) -> list[NDArray[Any]]:
        values = []
        for dtype, operands in self.job.program.instructions[pc].witnesses:
            words = np.stack([self.words(operand, threads) for operand in operands])
            values.append(typed(words, dtype))
        return values


def threads_of(mask: NDArray[np.uint32]) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(np.array(mask).view(np.uint8), bitorder="little"))
