"""The watcher that judges every access to a suspect word against that word's history."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpusim.checks import history as histories
from gpusim.checks import order as ordering
from gpusim.checks import pieces, regions, reports, screen
from gpusim.checks.history import NOT_YET, Entry, History, Site
from gpusim.checks.order import Block
from gpusim.checks.regions import Region, Watched
from gpusim.checks.reports import Reports
from gpusim.checks.screen import Screen, Screening
from gpusim.checks.subject import (
    ATOMIC,
    BLOCK_SCOPE,
    BRANCH,
    COMMIT,
    FENCE,
    READS,
    SOURCES,
    SYNC_WARP,
    WAIT,
    WRITES,
    Step,
    Subject,
)
from gpusim.engine.state import COMPARE_SWAP, GLOBAL_SPACE, UPDATE, Code, Engine, Int32, warp_lanes
from gpusim.engine.watchers import Watcher
from gpusim.lower.program import ALLOCATION_SHIFT
from gpusim.native.jit import as_int, compiled, entry_point, inlined, lowest_bit
from gpusim.native.structs import Struct, Table, struct_at

_SHARE_SHIFT = 8  # the words of this many bytes are judged in the same run


class Copies(Struct):
    """A thread's asynchronous copies in flight, newest first."""

    block: int  # plus 1
    first: Int32
    commits: Int32


class Judge(Struct):
    engine: Engine
    steps: Table[Step]
    regions: Table[Region]
    history: History
    reports: Reports
    copies: Table[Copies]
    lockstep: int
    has_fences: int
    has_block_scope: int
    observes: NDArray[np.int8]  # by pc: an atomic whose result is used
    share: int  # of the suspects, which this run judges
    shares: int  # a power of two; 0 in a run that only screens
    screen: Screen


_judge_at = struct_at(Judge)


@inlined
def _copies(judge: Judge, block: Block, thread: int) -> Copies:
    copies = judge.copies[judge.engine.slot * judge.history.order.threads_per_block + thread]
    if copies.block != block.block:
        copies.block, copies.first = block.block, 0
    return copies


@compiled
def _finish_copies(judge: Judge, block: Block, thread: int, pending_groups: int) -> None:
    copies, entries, previous = _copies(judge, block, thread), judge.history.entries, 0
    index = as_int(copies.first)
    while index and copies.commits - entries[index].group <= pending_groups:
        previous, index = index, as_int(entries[index].next_copy)
    if previous:
        entries[previous].next_copy = 0
    else:
        copies.first = 0
    while index:
        entries[index].time = judge.history.order.now
        index = entries[index].next_copy
        ordering.note_access(judge.history.order, block, thread)


@compiled
def _report(judge: Judge, block: Block, address: int, site: Site, other: Entry, lost: bool) -> None:
    """The example kept is the first of those whose remedy reaches furthest."""
    if histories.is_full(judge.history):
        return  # some order may have been lost
    engine, thread, lines = judge.engine, judge.history.thread, judge.reports.lines
    pc, other_address = site.pc, site.allocation << ALLOCATION_SHIFT | regions.on_device(address)
    reason = reports.LOCKSTEP if lost else reports.LANES
    if other.time == NOT_YET:
        reason = reports.IN_FLIGHT
    if other.thread ^ thread >= engine.warp_size:
        reason = max(reason, reports.WARPS)
    if other.block != block.block - 1:
        reason = max(reason, reports.BLOCKS)
    low, high = min(lines[engine.pc], lines[pc]), max(lines[engine.pc], lines[pc])
    report = reports.count(judge.reports, low, high, judge.history.order.now << 6 | thread & 63)
    if reason > report.reason:
        report.reason, report.address, report.other_address = reason, address, other_address
        report.pc, report.block, report.thread = engine.pc, block.block - 1, thread
        report.other_pc, report.other_block, report.other_thread = pc, other.block, other.thread


@compiled
def _was_observed(judge: Judge, block: Block, index: int, writer: Site, write: Entry) -> bool:
    """An atomic write comes before whatever follows an atomic read of it, with no fence: so the
    block with the last ticket may reset the counter. `index` is the word's first site."""
    if writer.effects & (ATOMIC | WRITES | BLOCK_SCOPE) != ATOMIC | WRITES:
        return False
    while index:
        reader = judge.history.sites[index]
        covers = reader.bytes == writer.bytes and not reader.effects & BLOCK_SCOPE
        observes = covers and judge.observes[reader.pc]
        if observes and histories.has_seen(judge.history, block, reader, write):
            return True
        index = reader.next
    return False


@compiled
def _judge(judge: Judge, block: Block, address: int, is_shared: bool) -> None:
    """The piece that `judge.history` describes."""
    engine, history = judge.engine, judge.history
    word = (
        regions.on_device(address) >> 2 | (engine.slot + 1 if is_shared else 0) << ALLOCATION_SHIFT
    )
    place = reports.place_of(history.words, word)
    first, own = as_int(history.words.values[place]), 0
    index = first if is_shared else 0
    while index:
        histories.forget_others(history, block, history.sites[index])
        index = history.sites[index].next
    index = first
    while index:
        site = history.sites[index]
        if histories.is_own(history, site, engine.pc):
            own = index
        start = address & ~3 | lowest_bit(site.bytes & history.bytes) & 3
        found = histories.rival(history, block, site)
        if found and not _was_observed(judge, block, first, site, history.entries[found]):
            _report(judge, block, start, site, history.entries[found], False)
        elif judge.lockstep and site.effects == history.effects == WRITES and site.top:
            written = history.entries[site.top]
            read = histories.stale_read(history, block, first, written)
            if read and site.bytes & history.bytes:
                _report(judge, block, start, history.sites[read], written, True)
        index = site.next
    own = own or histories.add_site(history, place, word, engine.pc)
    if not own:
        return
    is_async = judge.steps[engine.pc].is_async
    time = NOT_YET if is_async else history.order.now
    index = histories.record(history, block, history.sites[own], time)
    ordering.note_access(history.order, block, history.thread)
    if is_async and index:
        copies, entry = _copies(judge, block, history.thread), history.entries[index]
        entry.group, entry.next_copy, copies.first = copies.commits, copies.first, index


@compiled
def _signal(judge: Judge, block: Block, code: Code, location: int, near: bool) -> None:
    history = judge.history
    if judge.observes[judge.engine.pc]:
        ordering.observe(history.order, block, history.thread, location, code.mode == UPDATE, near)
    if history.effects & WRITES:
        continues = history.effects & READS != 0
        ordering.publish(history.order, block, history.thread, location, continues, near)


@inlined
def _communicate(judge: Judge, block: Block, code: Code, address: int) -> None:
    location, is_global = regions.on_device(address), code.space == GLOBAL_SPACE
    if is_global and not judge.history.effects & BLOCK_SCOPE:
        _signal(judge, block, code, location, False)
    if judge.has_block_scope or not is_global:
        own = block.block << ALLOCATION_SHIFT | location
        _signal(judge, block, code, own if is_global else -own, True)


@inlined
def _access(judge: Judge, block: Block, code: Code) -> None:
    engine, history = judge.engine, judge.history
    effects, first = judge.steps[engine.pc].effects, engine.access_warp * engine.warp_size
    if judge.lockstep:
        active = warp_lanes(engine, engine.mask, engine.access_warp)
        ordering.synchronise(history.order, block, first, active)
    lanes, (size, total) = pieces.holders(engine, code), pieces.sizes(code)
    if not judge.shares:
        screen.sift(judge.screen, history.order, block, code, judge.steps[engine.pc])
        lanes, total = lanes if effects & ATOMIC else 0, 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        history.thread, history.effects = first + lane, effects
        if code.mode == COMPARE_SWAP and engine.access_refused >> lane & 1:
            history.effects = effects & ~WRITES
        for byte in range(0, total, size):
            address = pieces.address(engine, code, lane, byte)
            if not regions.is_suspect(judge.regions[address >> ALLOCATION_SHIFT], address):
                continue
            if (regions.on_device(address) >> _SHARE_SHIFT) & judge.shares - 1 != judge.share:
                continue
            history.bytes, history.value = (1 << size) - 1 << (address & 3), 0
            history.allocation = address >> ALLOCATION_SHIFT
            if histories.only_writes(effects):
                value = pieces.stored(engine, code, lane, byte, size)
                history.value = value << 8 * (address & 3)
            _judge(judge, block, address, code.space != GLOBAL_SPACE)
        if effects & ATOMIC and judge.has_fences:
            _communicate(judge, block, code, pieces.address(engine, code, lane, 0))


@inlined
def _instruction(judge: Judge, block: Block, warp: int) -> None:
    engine, order = judge.engine, judge.history.order
    step, first = judge.steps[engine.pc], warp * engine.warp_size
    lanes = warp_lanes(engine, engine.mask, warp)
    rest = lanes if judge.lockstep or step.role == SYNC_WARP else 0
    while rest:
        group = pieces.members(engine, step, first + lowest_bit(rest), rest)
        ordering.synchronise(order, block, first, group)
        rest &= ~group
    if step.role == FENCE:
        ordering.fence(order, block, first, lanes, step.effects == BLOCK_SCOPE)
    while lanes and step.role != BRANCH:
        thread = first + lowest_bit(lanes)
        lanes &= lanes - 1
        if step.role == SYNC_WARP:
            ordering.thread_of(order, thread).synchronised = order.now
        elif step.role == COMMIT:
            _copies(judge, block, thread).commits += 1
        elif step.role == WAIT:
            _finish_copies(judge, block, thread, step.groups)


@entry_point("the search for races", *SOURCES)
def _watch(address: int) -> int:
    judge = _judge_at(address)
    engine = judge.engine
    if histories.is_full(judge.history):
        engine.pause_at = 0
        return 0
    block, warps = ordering.tick(judge.history.order), engine.warps
    if engine.access_lanes:
        _access(judge, block, engine.code[engine.pc])
        return 0
    while warps:
        _instruction(judge, block, lowest_bit(warps))
        warps &= warps - 1
    return 0


class Judging:
    """The search for races, attached to an engine, with `room` for accesses and for clocks.

    With a `screening` it keeps the order for that, and judges nothing.
    """

    def __init__(
        self,
        subject: Subject,
        suspects: list[Watched],
        engine: Engine,
        found: Reports,
        share: tuple[int, int],
        room: tuple[int, int],
        screening: Screening | None = None,
    ) -> None:
        outline, lockstep = subject.outline, subject.machine.lockstep
        has_fences = outline.having(FENCE).any()
        atomics = outline.steps.rows["effects"] & ATOMIC != 0
        observes = np.zeros(len(atomics), np.int8)
        observes[atomics] = [outline.is_used(pc) for pc in np.flatnonzero(atomics).tolist()]
        order = ordering.make_order(subject, engine, room[1])
        self.history = histories.make_history(order, room[0])
        self.state = Judge(
            engine=engine,
            steps=outline.steps,
            regions=regions.region_table(subject, suspects),
            history=self.history,
            reports=found,
            copies=Table(Copies, subject.resident * order.threads_per_block),
            lockstep=lockstep,
            has_fences=has_fences,
            has_block_scope=outline.has_block_scope,
            observes=observes,
            share=share[0],
            shares=0 if screening else share[1],
        )
        if screening:
            self.state.screen = screening.state
        instructions = outline.having(SYNC_WARP, FENCE, COMMIT, WAIT, *[BRANCH] * lockstep)
        accesses = regions.reaching(subject, suspects) | atomics & has_fences
        Watcher(_watch, self.state, instructions, accesses).attach(engine)

    @property
    def lacks(self) -> tuple[bool, bool]:
        """Whether it ran out of each room, and so stopped early."""
        order = self.history.order
        return bool(self.history.full), bool(order.full or order.clocks.full)
