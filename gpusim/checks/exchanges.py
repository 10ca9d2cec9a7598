"""How undefined bits pass between lanes, and arise from lanes that are not there."""

from __future__ import annotations

from gpusim.checks import pieces
from gpusim.checks import shadows as shadow
from gpusim.checks.shadows import WORD, Flow, Shadows
from gpusim.checks.subject import Step
from gpusim.engine import lane_ops, state
from gpusim.engine.state import CHUNK, Code, read_word, warp_lanes
from gpusim.native.jit import as_int, compiled, count_bits, inlined, lowest_bit


@inlined
def _shuffle(shadows: Shadows, code: Code, step: Step, flow: Flow, warp: int) -> None:
    engine, staged, origins = shadows.engine, shadows.staged_bits, shadows.staged_origins
    active, first = warp_lanes(engine, engine.mask, warp), warp * engine.warp_size
    chunks, involved = range(first >> 5, first + engine.warp_size >> 5), 0
    for chunk in chunks:
        for word in range(flow.read_count):
            involved |= shadow.lanes_of(shadows, flow.reads[word], chunk)
    is_whole = count_bits(active) == engine.warp_size and step.mask_operand < 0
    if not involved and (is_whole or code.mode == state.PERMUTE):
        for chunk in chunks:
            shadow.define(shadows, flow.writes[0], chunk, engine.mask[chunk])
        return
    for lane in range(engine.warp_size):
        thread = first + lane
        if code.mode == state.PERMUTE:
            source = read_word(engine, code, 1, thread)
        else:
            if not lane & CHUNK - 1:
                lane_ops.find_sources(engine, code, thread >> 5)
            source = as_int(engine.sources[lane & CHUNK - 1])
        bits, origin = shadow.read(shadows, flow.reads[1], thread)
        if bits:
            bits = WORD
        elif (
            source < engine.warp_size and pieces.members(engine, step, thread, active) >> source & 1
        ):
            bits, origin = shadow.read(shadows, flow.reads[0], first + source)
        elif code.mode == state.PERMUTE:
            bits, origin = shadow.read(shadows, flow.reads[2], thread)
        else:
            bits, origin = WORD, shadow.make_origin(engine.pc, thread, source)
        staged[lane], origins[lane] = bits, origin
    while active:
        lane = lowest_bit(active)
        active &= active - 1
        shadow.write(shadows, flow.writes[0], first + lane, staged[lane], origins[lane])


@compiled
def _undefined_lanes(shadows: Shadows, flow: Flow, warp: int) -> tuple[int, int]:
    """The active lanes whose first operand is undefined, and one origin or 0."""
    engine, lanes = shadows.engine, 0
    first = warp * engine.warp_size
    for part in range(engine.warp_size >> 5):
        lanes |= shadow.lanes_of(shadows, flow.reads[0], (first >> 5) + part) << CHUNK * part
    lanes &= warp_lanes(engine, engine.mask, warp)
    return lanes, shadow.read(shadows, flow.reads[0], first + lowest_bit(lanes))[1] if lanes else 0


@inlined
def _vote(shadows: Shadows, code: Code, flow: Flow, warp: int, in_block: int) -> None:
    """`in_block` is the origin of an undefined operand anywhere in the block, or 0."""
    engine, first = shadows.engine, warp * shadows.engine.warp_size
    active = warp_lanes(engine, engine.mask, warp)
    lanes, origin = _undefined_lanes(shadows, flow, warp)
    deciding = active & ~lanes if lanes and code.mode in (state.ANY, state.ALL) else 0
    while deciding:  # one defined lane can settle those
        is_true = read_word(engine, code, 0, first + lowest_bit(deciding)) != 0
        deciding &= deciding - 1
        lanes = 0 if is_true == (code.mode == state.ANY) else lanes
    while active:
        thread, bits = first + lowest_bit(active), lanes
        active &= active - 1
        if code.mode == state.COUNT:
            bits, origin = WORD if in_block else 0, in_block
        elif code.mode > state.COUNT:
            bits = WORD if lanes & read_word(engine, code, 1, thread) else 0
        elif code.mode != state.BALLOT:
            bits = as_int(lanes != 0)
        for word in range(code.write_count):
            shadow.write(shadows, flow.writes[word], thread, bits >> 32 * word, origin)


@compiled
def follow(shadows: Shadows, code: Code, step: Step, flow: Flow) -> None:
    """A shuffle or a vote."""
    warps, in_block = shadows.engine.warps, 0
    if code.kind == state.VOTE and code.mode == state.COUNT:
        for warp in range(shadows.threads // shadows.engine.warp_size):
            in_block = in_block or _undefined_lanes(shadows, flow, warp)[1]
    while warps:
        if code.kind == state.SHUFFLE:
            _shuffle(shadows, code, step, flow, lowest_bit(warps))
        else:
            _vote(shadows, code, flow, lowest_bit(warps), in_block)
        warps &= warps - 1
