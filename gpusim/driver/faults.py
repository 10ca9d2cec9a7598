"""Explains the fault at which the engine stopped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpusim.driver.instance import Instance, threads_of
from gpusim.driver.job import Job, coordinates
from gpusim.engine import state
from gpusim.errors import Access, Finding, user_frame
from gpusim.ir import details
from gpusim.lower.program import ALLOCATION_SHIFT, FIRST_ARRAY

Threads = NDArray[np.intp]

_NO_ARRAY = "the address space"


def _access(
    instance: Instance, pc: int, thread: int, element: details.Element | None = None
) -> Access:
    job = instance.job
    block = coordinates(instance.block, job.grid)
    where = (job.program.instructions[pc].stack, block, coordinates(int(thread), job.block))
    if element is None:
        return Access(*where)
    witnesses = [values[0] for values in instance.witnesses(pc, np.array([thread]))]
    return Access(*where, *element.resolve(witnesses))


def _show(position: tuple[int, int, int], extents: tuple[int, int, int]) -> str:
    """Without the axes that the launch does not use."""
    used = max((axis + 1 for axis in range(3) if extents[axis] > 1), default=1)
    return str(position[0]) if used == 1 else str(position[:used])


def name_thread(job: Job, block: int, thread: int) -> str:
    inner, outer = coordinates(thread, job.block), coordinates(block, job.grid)
    return f"thread {_show(inner, job.block)} of block {_show(outer, job.grid)}"


def _who(instance: Instance, threads: Threads) -> str:
    job = instance.job
    last = _show(coordinates(int(threads[-1]), job.block), job.block)
    others = f" (and {len(threads) - 1:,} more, up to thread {last})" if len(threads) > 1 else ""
    return name_thread(job, instance.block, int(threads[0])) + others


def name_element(access: Access) -> str:
    return f"{access.tensor}[{', '.join(map(str, access.element or ()))}]"


def _active(instance: Instance) -> Threads:
    return threads_of(instance.engine.mask)


def _failed_check(instance: Instance) -> Finding:
    pc = instance.engine.pc
    check, active = instance.job.program.instructions[pc], _active(instance)
    threads = active[instance.words(check.reads[0], active) == 0]
    report: details.Report = check.detail
    access = _access(instance, pc, threads[0], report.element)
    message = details.show(report.message, [v[0] for v in instance.witnesses(pc, threads[:1])])
    if report.element:
        message = f"{name_element(access)} {message}"
    return Finding(report.kind, f"in {_who(instance, threads)}, {message}", (access,), len(threads))


def _locate(
    instance: Instance, space: str, address: int
) -> tuple[str, int, tuple[int, ...] | None]:
    """What an address was made from, its bytes from the start of that, and the index there."""
    job, half = instance.job, 1 << ALLOCATION_SHIFT - 1
    number = (address + half >> ALLOCATION_SHIFT) - FIRST_ARRAY
    if space == "global" and 0 <= number < len(job.arrays):
        given, offset = job.arrays[number], address - instance.placements[number].first
        array, index = given.array, None
        if array.flags.c_contiguous and array.size:
            index = details.unravel(offset // array.itemsize, array.shape)
        return given.name, offset, index
    if space == "global":
        return _NO_ARRAY, address, None
    offset = (address + (1 << 31)) % (1 << 32) - (1 << 31)
    tensors = [each for each in job.tensors if each.space == space == "shared"]
    if len(tensors) == 1 and not tensors[0].start:
        (only,) = tensors
        extents = [int(extent) for extent in only.layout.mode_sizes]
        return only.name, offset, details.unravel(offset // only.dtype.itemsize, extents)
    return f"{space} memory", offset, None


def _memory_fault(instance: Instance) -> tuple[Access, str, int]:
    """The access, the words for it, and its byte offset from its array's first element."""
    engine = instance.engine
    instruction = instance.job.program.instructions[engine.pc]
    element = (
        instruction.detail.element
        if instruction.witnesses or not instruction.detail.aligned
        else None
    )
    access = _access(instance, engine.pc, engine.fault_thread, element)
    place, offset, index = _locate(instance, instruction.space, engine.fault_address)
    if element is None and index is not None:
        access = replace(access, tensor=place, element=index)
    target = f" of {name_element(access)}" if access.tensor else ""
    who = _who(instance, np.array([engine.fault_thread]))
    what = (
        f"in {who}, a {instruction.size}-byte access{target} is at byte offset {offset} of {place}"
    )
    return access, what, offset


def _out_of_bounds(instance: Instance) -> Finding:
    access, what, _ = _memory_fault(instance)
    cause = "which is outside it; test the index first"
    if _NO_ARRAY in what:
        cause = "and in none of the launch's arrays: the pointer is null or stray"
    return Finding("out-of-bounds", f"{what}, {cause}", (access,))


def _misaligned(instance: Instance) -> Finding:
    access, what, offset = _memory_fault(instance)
    engine = instance.engine
    address, needed = engine.fault_address, int(engine.code[engine.pc].alignment)
    if (address - offset) % needed:
        what += f", which itself starts {(address - offset) % needed} bytes past a boundary"
    # The widest access that suits every thread here, not the first at fault alone.
    instruction, active = instance.job.program.instructions[engine.pc], _active(instance)
    enabled = active[instance.words(instruction.reads[2], active) != 0]
    low = instance.words(instruction.reads[0], enabled).astype(np.int64) + instruction.offset
    stray = int(np.bitwise_or.reduce(low)) | address
    message = (
        f"{what}; it must be at a multiple of {needed} bytes. The widest legal access here is "
        f"{stray & -stray} bytes: move fewer elements at a time, or pad and align the rows"
    )
    return Finding("misaligned", message, (access,), int(np.count_nonzero(low % needed)))


def _partial_warp(instance: Instance) -> Finding:
    engine = instance.engine
    who = _who(instance, np.array([engine.fault_thread]))
    message = (
        f"{who} moves matrices without the rest of its warp; all 32 lanes must take part, so "
        "move this out of the branch, and launch whole warps"
    )
    return Finding("inactive-lane", message, (_access(instance, engine.pc, engine.fault_thread),))


def _divergent_barrier(instance: Instance) -> Finding:
    engine, splits = instance.engine, instance.splits()
    waiting = threads_of(splits[splits["state"] == state.AT_BARRIER][0]["mask"])
    others, barrier_pc = _active(instance), int(engine.slots[engine.slot].barrier_pc)
    stray = _access(instance, engine.pc, others[0])
    is_barrier = instance.job.program.instructions[engine.pc].op == "barrier"
    instead = "waits at another" if is_barrier else "passes it by and writes"
    if engine.pc == barrier_pc:
        instead = "passes it by and comes to it on a later trip of the loop"
    message = (
        f"{_who(instance, waiting)} waits at this barrier, while {_who(instance, others)} "
        f"{instead} at {user_frame(stray.stack)}; move the barrier to where every thread reaches it"
    )
    accesses = (_access(instance, barrier_pc, waiting[0]), stray)
    return Finding("divergent-barrier", message, accesses, len(others))


def _in_loop(instance: Instance, pc: int, threads: Threads) -> Access:
    """At the jump back of the innermost loop around `pc`, which has the loop's own line."""
    code = instance.job.program.instructions
    back = (at for at in range(pc, len(code)) if any(t <= pc for t in code[at].targets))
    return _access(instance, next(back, pc), threads[0])


def _deadlock(instance: Instance) -> Finding:
    splits, job, engine = instance.splits(), instance.job, instance.engine
    spinning = splits[splits["state"] == state.SPINNING][0]
    threads = threads_of(spinning["mask"])
    advice = "make sure that some thread sets it"
    if engine.next_block < job.blocks:
        advice = (
            f"only {engine.resident:,} of the {job.blocks:,} blocks are resident at once, so none "
            "may wait for a later one; launch fewer blocks"
        )
    elif state.HELD in splits["state"]:
        advice = "the lanes that could wait for these at a shuffle, vote or barrier; move it"
    message = (
        f"{_who(instance, threads)} waits in this loop for a change to memory that no running "
        f"thread will make; {advice}"
    )
    return Finding(
        "deadlock", message, (_in_loop(instance, spinning["pc"], threads),), len(threads)
    )


def _step_limit(instance: Instance) -> Finding:
    threads = _active(instance)
    message = (
        f"{_who(instance, threads)} is still in this loop after its block has run "
        f"{instance.job.max_steps:,} warp instructions; check that the loop can end, or launch "
        "with a larger max_steps"
    )
    access = _in_loop(instance, instance.engine.pc, threads)
    return Finding("step-limit", message, (access,), len(threads))


_EXPLAINERS: dict[int, Callable[[Instance], Finding]] = {
    state.FAILED_CHECK: _failed_check,
    state.OUT_OF_BOUNDS: _out_of_bounds,
    state.MISALIGNED: _misaligned,
    state.PARTIAL_WARP: _partial_warp,
    state.DIVERGENT_BARRIER: _divergent_barrier,
    state.DEADLOCK: _deadlock,
    state.STEP_LIMIT: _step_limit,
}


def explain(instance: Instance, status: int) -> Finding:
    return _EXPLAINERS[status](instance)
