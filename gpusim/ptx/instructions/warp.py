"""Shuffles, votes and reductions among the lanes of a warp."""

from __future__ import annotations

from functools import reduce

from gpusim.ir.nodes import TRUE, Constant, Value, constant
from gpusim.ir.types import BOOL, I32, U32
from gpusim.ptx import special
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions.table import instruction

_SHUFFLES = {"idx": "index", "up": "up", "down": "down", "bfly": "xor"}
_WHOLE_WARP = 0xFFFFFFFF


def _is_whole(mask: Value) -> bool:
    return isinstance(mask, Constant) and mask.bits == _WHOLE_WARP


def _members(e: Emitter, mask: Value) -> Value:
    """`mask`, in which each lane that comes here must find itself."""
    if not _is_whole(mask):
        own = e.op("and", e.op("shr", mask, e.view(special.lane(e), U32)), 1)
        message = "the lane is not in the mask that it gives; add it, or branch around this call"
        e.check(e.op("ne", own, 0), "inactive-lane", message)
    return mask


def mask_operand(e: Emitter, mask: Value) -> tuple[Value, ...]:
    """What a shuffle or sync_warp carries for the checks."""
    return () if _is_whole(_members(e, mask)) else (mask,)


def _voters(e: Emitter, mask: Value) -> Value:
    """A lane that `mask` names may stay away for good, but not go to another vote instead."""
    late = e.action("combine", constant(U32, 0), _members(e, mask), dtype=U32, detail="roll_call")
    message = (
        "lanes come to this vote after another, whose mask names them, has gone on without them. "
        "Votes in different branches are not paired: move the vote to where all its lanes reach "
        "it together, or give each branch the mask of its own lanes"
    )
    e.check(e.op("eq", late, 0), "inactive-lane", message)
    return mask


def _ballot(e: Emitter, truth: Value, mask: Value) -> Value:
    ballot = e.action("vote", truth, dtype=U32, detail="ballot")
    return ballot if _is_whole(mask) else e.op("and", ballot, mask)


def _source_lane(e: Emitter, mode: str, operand: Value, bounds: Value) -> tuple[Value, Value]:
    """The lane that a shuffle names, and whether that is within `bounds`."""
    lane, operand = special.lane(e), e.op("and", operand, 31)
    segment = e.op("and", e.op("shr", bounds, 8), 31)
    first, within = e.op("and", lane, segment), e.op("xor", segment, 31)
    limit = e.op("or", first, e.op("and", bounds, within))
    if mode == "up":
        source = e.op("sub", lane, operand)
        return source, e.op("le", limit, source)
    if mode == "idx":
        source = e.op("or", first, e.op("and", operand, within))
    else:
        source = e.op("add" if mode == "down" else "xor", lane, operand)
    return source, e.op("le", source, limit)


@instruction("shfl", takes_guard=False)
def _shuffle(e: Emitter) -> None:
    _, mode, _ = e.need("sync"), e.need(*_SHUFFLES), e.need("b32")
    value, operand, bounds, mask = e.sources(U32, I32, I32, U32)
    named = mask_operand(e, mask)
    source, valid = _source_lane(e, mode, operand, bounds)
    usual = {(32 - width) << 8 | 31 * (mode != "up"): width for width in (1, 2, 4, 8, 16, 32)}
    if isinstance(bounds, Constant) and bounds.bits in usual:
        args, detail = (operand, constant(I32, usual[bounds.bits])), _SHUFFLES[mode]
    else:
        args, detail = (e.op("select", valid, source, special.lane(e)), constant(I32, 32)), "index"
    e.results([e.action("shuffle", value, *args, *named, dtype=U32, detail=detail), valid])


@instruction("vote", takes_guard=False)
def _vote(e: Emitter) -> None:
    _, mode, _ = e.need("sync"), e.need("all", "any", "uni", "ballot"), e.need("pred", "b32")
    truth, mask = e.sources(BOOL, U32)
    _voters(e, mask)
    if mode == "ballot":
        e.result(_ballot(e, truth, mask))
    elif mode != "uni" and _is_whole(mask):
        e.result(e.action("vote", truth, dtype=BOOL, detail=mode))
    else:
        none, every = (e.op("eq", _ballot(e, each, mask), 0) for each in (truth, e.negate(truth)))
        e.result({"all": every, "any": e.negate(none), "uni": e.op("or", none, every)}[mode])


@instruction("activemask", takes_guard=False)
def _active_mask(e: Emitter) -> None:
    e.need("b32"), e.sources()
    e.result(_ballot(e, TRUE, constant(U32, _WHOLE_WARP)))


@instruction("elect", takes_guard=False)
def _elect(e: Emitter) -> None:
    e.need("sync")
    present = _ballot(e, TRUE, _voters(e, *e.sources(U32)))
    leader = e.view(e.op("leading_zeros", e.op("reverse_bits", present)), I32)
    e.results([leader, e.op("eq", leader, special.lane(e))])


@instruction("match", takes_guard=False)
def _match(e: Emitter) -> None:
    _, mode, dtype = e.need("sync"), e.need("any", "all"), e.dtype("b32", "b64")
    value, mask = e.sources(dtype, U32)
    _voters(e, mask)
    words = e.regroup([value], U32)
    matches = (e.action("combine", word, mask, dtype=U32, detail="match") for word in words)
    alike = reduce(lambda a, b: e.op("and", a, b), matches)
    if mode == "any":
        e.result(alike)
    else:
        everyone = e.op("eq", alike, _ballot(e, TRUE, mask))
        e.results([e.op("select", everyone, alike, 0), everyone])


@instruction("redux", takes_guard=False)
def _reduce(e: Emitter) -> None:
    _, op = e.need("sync"), e.need("add", "min", "max", "and", "or", "xor")
    bias = (e.need("s32", "u32", "b32") == "s32" and op in ("min", "max")) << 31
    value, mask = e.sources(U32, U32)
    total = e.action("combine", e.op("xor", value, bias), _voters(e, mask), dtype=U32, detail=op)
    e.result(e.op("xor", total, bias))
