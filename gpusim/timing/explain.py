"""Turning the finished model's counts into cycles, stalls, utilisation and a verdict."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from gpusim.ir.costs import Cost
from gpusim.lower.program import Instruction, Program
from gpusim.machines import Machine, Occupancy
from gpusim.timing import state
from gpusim.timing.memory_state import Cache
from gpusim.timing.result import Timing
from gpusim.timing.tables import Tables

DISPATCH = "block dispatch"
HOT_SLICE = "busiest L2 slice"
LOAD_STORE_PIPE = "shared memory and L1 pipe"
NOT_SELECTED = "other warps issuing"
FETCH = "instruction fetch"
MEMORY_BUSY = "memory system busy"
_SHARED_BUSY, _L1_BUSY = "shared memory pipe busy", "L1 pipe busy"
_SATURATED = 0.7  # a resource this busy bounds the kernel
_WAITS = {
    Cost.SHUFFLE: "shuffle latency",
    Cost.BRANCH: "branch",
    Cost.BARRIER: "barrier",
    Cost.FENCE: "fence",
}


def explain(
    chip: state.Chip,
    tables: Tables,
    program: Program,
    machine: Machine,
    occupancy: Occupancy,
    blocks: int,
) -> Timing:
    memory, launch = chip.memory, machine.dispatch.launch_cycles
    queues = [memory.ports, memory.link, memory.slices, memory.slice_data, memory.channels]
    queues.append(memory.float_sums)
    # A load books the link when it sets out, but nothing can cross before DRAM first delivers.
    crossed = memory.first_return + memory.link.rows["busy"][0]
    elapsed = math.ceil(max(chip.finish, crossed, *(q.rows["free"].max() for q in queues), 1))
    stalls = _stalls(chip, tables, program, machine)
    utilisation = {
        resource: min(float(cycles) / elapsed, 1.0)
        for resource, cycles in _busy_cycles(chip, tables, machine, blocks).items()
        if cycles
    }
    if launch >= elapsed:
        bound = (
            f"Launch cost bounds this kernel: it is {launch:,} of the {launch + elapsed:,} cycles."
        )
    else:
        bound = _resource_bound(utilisation, machine, blocks) or _latency_bound(
            stalls, machine, occupancy, blocks
        )
    return Timing(
        cycles=launch + elapsed,
        launch_cycles=launch,
        stalls=stalls,
        utilisation=utilisation,
        l1_hit_rate=_hit_rate(chip.l1),
        l2_hit_rate=_hit_rate(memory.l2),
        dram_read_bytes=memory.dram_read_sectors * machine.memory.sector_bytes,
        dram_write_bytes=memory.dram_write_sectors * machine.memory.sector_bytes,
        bound=bound,
    )


def _hit_rate(cache: Cache) -> float:
    return 1 - cache.misses / cache.sectors if cache.sectors else 0.0


def _pipe_busy(instruction: Instruction) -> str:
    return _SHARED_BUSY if instruction.space == "shared" else _L1_BUSY


def blocked_share(chip: state.Chip) -> float:
    """Of the load/store pipes' time: they stood still, so the memory system is to blame."""
    return chip.blocked_cycles / max(chip.blocked_cycles + chip.load_store_cycles, 1)


def stall_reasons(instruction: Instruction, kind: int) -> tuple[str, str]:
    """Why warps wait for this instruction, and why it waits itself."""
    if instruction.space:
        return f"{instruction.space} memory latency", _pipe_busy(instruction)
    wait = _WAITS.get(instruction.cost, "arithmetic latency")
    if kind in (state.BARRIER, state.FENCE) or instruction.cost == Cost.BRANCH:
        return wait, wait
    return wait, "arithmetic pipe busy" if kind == state.ARITHMETIC else _SHARED_BUSY


def _stalls(
    chip: state.Chip, tables: Tables, program: Program, machine: Machine
) -> dict[str, NDArray[np.int64]]:
    ops = chip.ops.rows[1:]
    overtime = ops["issued"] * np.maximum(ops["gap"] - machine.multiprocessor.issue_interval, 0)
    in_pipe = np.minimum(ops["awaited"], ops["queued"])
    waits = ops["awaited"] - in_pipe + ops["held"] + overtime
    for_pipe = in_pipe + ops["refused"]
    for_memory = (for_pipe * blocked_share(chip)).astype(np.int64)
    causes = waits, ops["throttled"], for_pipe - for_memory
    shared_causes = {MEMORY_BUSY: for_memory, NOT_SELECTED: ops["unselected"]}
    shared_causes[FETCH] = ops["unfetched"]
    table = np.stack([tables.pcs, ops["kind"], *causes, *shared_causes.values()], 1)
    stalls: dict[str, NDArray[np.int64]] = {}
    for pc, kind, *counts in table.tolist():
        each = program.instructions[pc]
        reasons = (*stall_reasons(each, kind), _pipe_busy(each), *shared_causes)
        for reason, cycles in zip(reasons, counts, strict=True):
            if cycles:
                if reason not in stalls:
                    stalls[reason] = np.zeros(len(program.instructions), np.int64)
                stalls[reason][pc] += cycles
    return stalls


def _busy_cycles(
    chip: state.Chip, tables: Tables, machine: Machine, blocks: int
) -> dict[str, float]:
    """By resource, the mean over its copies. Multiprocessors that got no block do not count."""
    ops, memory, units = chip.ops.rows, chip.memory, chip.multiprocessor_count
    schedulers = units * chip.schedulers
    work = ops["issued"] * ops["interval"] * (ops["kind"] < state.BANKED)
    by_pipe = np.bincount(ops["pipe"], work, chip.calendars)
    slices = np.maximum(memory.slices.rows["busy"], memory.slice_data.rows["busy"])
    slots = ops["issued"] * ops["slots"] + ops["rare_issued"] * ops["rare_slots"]
    busy = {
        "instruction issue": slots.sum() / schedulers,
        **{f"{name} pipe": by_pipe[pipe] / schedulers for name, pipe in tables.pipes.items()},
        LOAD_STORE_PIPE: (by_pipe[state.LOAD_STORE_PIPE] + chip.load_store_cycles) / units,
        "barrier unit": by_pipe[state.BARRIER_PIPE] / units,
        "link between L1 and L2": memory.ports.rows["busy"].reshape(-1, 2).sum(0).max() / units,
        "L2 bandwidth": slices.mean(),
        "link between L2 partitions": memory.link.rows["busy"][0],
        "DRAM bandwidth": memory.channels.rows["busy"].mean(),
        DISPATCH: blocks * machine.dispatch.block_interval,
    }
    hottest = max(slices.max(), memory.float_sums.rows["busy"].max())
    if hottest > 2 * slices.mean():
        busy[HOT_SLICE] = hottest
    return busy


def _named(resource: str) -> str:
    return resource if resource.endswith(("bandwidth", "issue", "dispatch")) else f"the {resource}"


def _resource_bound(utilisation: dict[str, float], machine: Machine, blocks: int) -> str | None:
    saturated = [resource for resource, share in utilisation.items() if share >= _SATURATED]
    if not saturated:
        return None
    first, *others = sorted(saturated, key=utilisation.__getitem__, reverse=True)
    name = _named(first)
    sentence = (
        f"{name[0].upper()}{name[1:]} bounds this kernel: it is {utilisation[first]:.0%} busy"
    )
    if first == DISPATCH:
        sentence += f" starting {blocks:,} blocks, so give each block more work"
    elif first == HOT_SLICE:
        sentence += ", because accesses or atomics to the same few addresses take turns"
    elif blocks < machine.multiprocessors:
        sentence += f", and only {blocks} of {machine.multiprocessors} multiprocessors have a block"
    if others:
        sentence += f"; next is {_named(others[0])}, at {utilisation[others[0]]:.0%}"
    return sentence + "."


def _latency_bound(
    stalls: dict[str, NDArray[np.int64]], machine: Machine, occupancy: Occupancy, blocks: int
) -> str:
    totals = {reason: int(cycles.sum()) for reason, cycles in stalls.items()}
    if _L1_BUSY in totals and _SHARED_BUSY in totals:
        totals[f"{LOAD_STORE_PIPE} busy"] = totals.pop(_L1_BUSY) + totals.pop(_SHARED_BUSY)
    cause = ""
    if totals:
        reason = max(totals, key=totals.__getitem__)
        share = totals[reason] / sum(totals.values())
        if reason.endswith("pipe busy"):
            pipe = reason.removesuffix(" busy")
            return (
                f"The {pipe} bounds this kernel, in bursts: {share:.0%} of stalls wait for it, "
                "though it is often idle too."
            )
        cause = f"{share:.0%} of stalls are {reason}, and "
    most = machine.multiprocessor.warps
    if blocks < occupancy.resident_blocks:
        why = f"the chip could hold {occupancy.resident_blocks:,} blocks, but has {blocks:,}"
    elif occupancy.fraction < 1:
        why = (
            f"a multiprocessor holds only {occupancy.warps_per_multiprocessor} of its {most} "
            f"warps, for lack of {occupancy.limiter}"
        )
    else:
        why = f"even {most} warps on each multiprocessor have too little in flight to hide that"
    return f"Latency bounds this kernel: {cause}{why}."
