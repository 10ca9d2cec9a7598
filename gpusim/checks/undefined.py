"""The watcher that follows undefined bits, and reports those that reach an effect."""

from __future__ import annotations

import numpy as np

from gpusim.checks import exchanges, pieces, reports, rules
from gpusim.checks import shadows as shadow
from gpusim.checks.reports import Reports
from gpusim.checks.shadows import WORD, Flow, Shadows
from gpusim.checks.subject import READS, SOURCES, WRITES, Step, Subject
from gpusim.engine import rows, state
from gpusim.engine.state import (
    CHUNK,
    GLOBAL_SPACE,
    Code,
    Engine,
    read_address,
    read_word,
)
from gpusim.engine.transfers import DATA, GUARD
from gpusim.engine.watchers import Watcher
from gpusim.native.jit import as_int, compiled, entry_point, inlined, lowest_bit
from gpusim.native.structs import Struct, Table, struct_at


class Tracker(Struct):
    engine: Engine
    steps: Table[Step]
    shadows: Shadows
    reports: Reports
    now: int


_tracker_at = struct_at(Tracker)


@compiled
def _report(tracker: Tracker, reason: int, thread: int, origin: int, address: int) -> None:
    engine, lines = tracker.engine, tracker.reports.lines
    pc, source_thread, source = shadow.split_origin(origin)
    report = reports.count(tracker.reports, lines[engine.pc], lines[pc], tracker.now << 10 | thread)
    if report.reason < 0:
        report.reason, report.pc, report.thread, report.address = reason, engine.pc, thread, address
        report.block = report.other_block = engine.slots[engine.slot].block
        report.other_pc, report.other_thread, report.other_address = pc, source_thread, source


@compiled
def _require(tracker: Tracker, reason: int, row: int, chunk: int, lanes: int) -> None:
    """Report those of a chunk's `lanes` in which the row is undefined."""
    lanes &= shadow.lanes_of(tracker.shadows, row, chunk)
    while lanes:
        thread = CHUNK * chunk + lowest_bit(lanes)
        lanes &= lanes - 1
        _report(tracker, reason, thread, shadow.read(tracker.shadows, row, thread)[1], 0)


@inlined
def _operand(
    shadows: Shadows, code: Code, flow: Flow, at: int, words: int, thread: int
) -> tuple[int, int, int]:
    """Its value, its undefined bits and their origin."""
    value = bits = origin = 0
    for word in range(words):
        more, source = shadow.read(shadows, flow.reads[at + word], thread)
        value |= read_word(shadows.engine, code, at + word, thread) << 32 * word
        bits, origin = bits | more << 32 * word, origin or source
    return value, bits, origin


@compiled
def _compute(shadows: Shadows, code: Code, flow: Flow, thread: int) -> None:
    words = flow.words
    a, in_a, from_a = _operand(shadows, code, flow, 0, words[0], thread)
    b, in_b, from_b = _operand(shadows, code, flow, words[0], words[1], thread)
    c, in_c, from_c = _operand(shadows, code, flow, words[0] + words[1], words[2], thread)
    bits = flow.result & rules.undefined_bits(
        flow.rule, flow.bits, flow.is_signed != 0, a, in_a, b, in_b, c, in_c
    )
    origin = from_a or (from_c if flow.rule == rules.SELECT and not a else from_b or from_c)
    for word in range(code.write_count):
        shadow.write(shadows, flow.writes[word], thread, bits >> 32 * word, origin)


@inlined
def _arithmetic(shadows: Shadows, code: Code, flow: Flow, chunk: int, active: int) -> None:
    lanes = 0
    for word in range(flow.read_count):
        lanes |= shadow.lanes_of(shadows, flow.reads[word], chunk) & active
    for word in range(code.write_count):
        shadow.define(shadows, flow.writes[word], chunk, active & ~lanes)
    while lanes:
        _compute(shadows, code, flow, CHUNK * chunk + lowest_bit(lanes))
        lanes &= lanes - 1


@inlined
def _before_access(tracker: Tracker, code: Code, flow: Flow, chunk: int, active: int) -> None:
    engine, lanes = tracker.engine, active
    _require(tracker, reports.CONDITION, flow.reads[GUARD], chunk, active)
    if code.guarded:
        lanes &= rows.nonzero(read_address(engine, code, GUARD, chunk))
    lanes &= code.lanes
    _require(tracker, reports.ADDRESS, flow.reads[0], chunk, lanes)
    _require(tracker, reports.ADDRESS, flow.reads[1], chunk, lanes)
    # An atomic's result may take the register of an operand that is still to be looked at.
    is_atomic = code.mode >= state.UPDATE
    for word in range(code.write_count):
        shadow.define(
            tracker.shadows, flow.writes[word], chunk, active & ~lanes if is_atomic else active
        )


@inlined
def _instruction(tracker: Tracker, code: Code, flow: Flow) -> None:
    engine, kind = tracker.engine, code.kind
    if kind in (state.SHUFFLE, state.VOTE):
        exchanges.follow(tracker.shadows, code, tracker.steps[tracker.engine.pc], flow)
        return
    chunks = engine.chunks
    while chunks:
        chunk = lowest_bit(chunks)
        chunks &= chunks - 1
        active = as_int(engine.mask[chunk])
        if kind == state.ARITHMETIC:
            _arithmetic(tracker.shadows, code, flow, chunk, active)
        elif kind == state.MEMORY:
            _before_access(tracker, code, flow, chunk, active)
        else:
            if flow.rule != reports.CONDITION:  # a check that has no effect unless it fails
                active &= ~rows.nonzero(read_address(engine, code, 0, chunk))
            _require(tracker, flow.rule, flow.reads[0], chunk, active)


@inlined
def _load(shadows: Shadows, thread: int, address: int, size: int) -> tuple[int, int]:
    word = shadow.word_at(shadows, address)
    bits = ~as_int(shadows.defined[word]) >> 8 * (address & 3) & (1 << 8 * size) - 1
    if not bits or shadows.written[word]:
        return bits, as_int(shadows.written[word]) if bits else 0
    unwritten = (address & WORD) + (lowest_bit(bits) >> 3)
    return bits, shadow.make_origin(shadows.engine.pc, thread, unwritten)


@inlined
def _store(shadows: Shadows, address: int, size: int, bits: int, origin: int) -> None:
    word, shift = shadow.word_at(shadows, address), 8 * (address & 3)
    piece = (1 << 8 * size) - 1 << shift
    shadows.defined[word] = shadows.defined[word] & ~piece | ~(bits << shift) & piece
    if bits:
        shadows.written[word] = origin


@compiled
def _atomic(tracker: Tracker, code: Code, flow: Flow, thread: int, address: int) -> None:
    shadows, effects, operand = tracker.shadows, tracker.steps[tracker.engine.pc].effects, 0
    for word in range(DATA, flow.read_count):
        operand = operand or shadow.read(shadows, flow.reads[word], thread)[1]
    if operand and code.space == GLOBAL_SPACE:
        _report(tracker, reports.STORED, thread, operand, address)
    size = min(as_int(code.size), 4)
    for word in range(code.size + 3 >> 2):
        bits = old = 0
        if code.space != GLOBAL_SPACE:
            bits, old = _load(shadows, thread, address + 4 * word, size)
            origin = operand or (0 if code.mode == state.EXCHANGE else old)
            if effects & WRITES:
                _store(shadows, address + 4 * word, size, WORD if origin else 0, origin)
        if code.write_count:
            shadow.write(shadows, flow.writes[word], thread, bits, old)


@inlined
def _access(tracker: Tracker, code: Code, flow: Flow) -> None:
    engine, shadows = tracker.engine, tracker.shadows
    effects, first = tracker.steps[engine.pc].effects, engine.access_warp * engine.warp_size
    lanes, (size, total) = pieces.holders(engine, code), pieces.sizes(code)
    if code.space == GLOBAL_SPACE and code.mode < state.UPDATE:
        involved = 0
        for part in range(engine.warp_size >> 5):
            for word in range(DATA, flow.read_count):
                involved |= shadow.lanes_of(shadows, flow.reads[word], (first >> 5) + part)
        lanes = lanes if involved else 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        thread = first + lane
        if code.mode >= state.UPDATE:
            _atomic(tracker, code, flow, thread, pieces.address(engine, code, lane, 0))
            continue
        byte = 0
        while byte < total:
            address, shift = pieces.address(engine, code, lane, byte), 8 * (byte & 3)
            if effects & READS:
                bits, origin = _load(shadows, thread, address, size)
                if bits:
                    row = flow.writes[byte >> 2]
                    bits = bits << shift | shadow.read(shadows, row, thread)[0]
                    shadow.write(shadows, row, thread, bits, origin)
            else:
                bits, origin = shadow.read(shadows, flow.reads[DATA + (byte >> 2)], thread)
                bits = bits >> shift & (1 << 8 * size) - 1
                if code.space != GLOBAL_SPACE:
                    _store(shadows, address, size, bits, origin)
                elif bits:
                    _report(
                        tracker, reports.STORED, thread, origin, address + (lowest_bit(bits) >> 3)
                    )
            byte += size


@entry_point("the search for undefined values", *SOURCES)
def _watch(address: int) -> int:
    tracker = _tracker_at(address)
    engine = tracker.engine
    code, flow = engine.code[engine.pc], tracker.shadows.flows[engine.pc]
    if engine.access_lanes:
        shadow.enter_block(tracker.shadows)
        _access(tracker, code, flow)
    else:
        tracker.now += 1
        _instruction(tracker, code, flow)
    return 0


_FOLLOWED = (state.ARITHMETIC, state.MEMORY, state.SHUFFLE, state.VOTE, state.BRANCH, state.CHECK)


class Tracking:
    """The search for undefined values, attached to an engine."""

    def __init__(self, subject: Subject, engine: Engine) -> None:
        self.found = reports.make_reports(subject)
        shadows, steps = shadow.make_shadows(subject, engine), subject.outline.steps
        self.state = Tracker(engine=engine, steps=steps, shadows=shadows, reports=self.found)
        kinds = engine.code.rows["kind"]
        Watcher(_watch, self.state, np.isin(kinds, _FOLLOWED), kinds == state.MEMORY).attach(engine)
