"""Barriers for the whole block, and named ones for some of its warps."""

from __future__ import annotations

from gpusim.ir.nodes import TRUE, Jump, Loop, Scope, Value, constant
from gpusim.ir.types import BOOL, I32, U32
from gpusim.machines.occupancy import round_up
from gpusim.ptx import special
from gpusim.ptx.emitter import Emitter, Request
from gpusim.ptx.instructions.table import instruction
from gpusim.ptx.instructions.warp import mask_operand
from gpusim.ptx.statements import Pointer
from gpusim.ptx.symbols import Variable

_NAMES = 16
_PHASE = 1 << 16  # below it, a named barrier's word counts the threads that have come
_WORDS = Variable("the named barriers", "shared", "u32", 4 * _NAMES, 4, True)


def _whole(e: Emitter) -> int:
    return round_up(e.regions.threads, 32)


def _word(e: Emitter, number: Value) -> Value:
    """The first use adds the words to shared memory, and clears them when the block starts."""
    if _WORDS not in e.regions.by_variable:
        e.regions.append_shared(_WORDS)
    e.clear_at_start(_WORDS, _NAMES)
    return e.op("add", e.address_of(Pointer(_WORDS, 0)), e.op("mul", number, 4))


def _named(e: Emitter, number: Value, count: Value, waits: bool) -> None:
    """One lane of each warp counts it in, and then polls for the phase to change."""
    word = _word(e, number)

    def add(amount: Value) -> Value:
        request = Request("shared", 4, I32, "add")
        return e.action("atomic", word, TRUE, amount, dtype=I32, detail=request)

    e.emit("sync_warp")
    with e.into(e.branch(e.op("eq", special.lane(e), 0)).then):
        e.emit("fence", detail="block")
        before = add(constant(I32, 32))
        is_last = e.op("eq", e.op("and", e.op("add", before, 32), _PHASE - 1), count)
        with e.into(e.branch(is_last).then):
            add(e.op("sub", _PHASE, count))
        if waits:
            loop = Loop(stack=e.stack)
            e.nodes.append(done := Scope([loop]))
            with e.into(loop.body):
                now = e.action(
                    "load", word, TRUE, dtype=U32, detail=Request("shared", 4, U32, "volatile")
                )
                changed = e.op("le", _PHASE, e.op("xor", now, e.view(before, U32)))
                e.branch(changed).then.append(Jump(done, (), e.stack))
                e.nodes.append(Jump(loop, (), e.stack))
            e.emit("fence", detail="block")
    e.emit("sync_warp")


def _reduce(e: Emitter) -> None:
    op, _ = e.need("popc", "and", "or"), e.need("u32", "pred")
    _, *count, truth = e.sources(*[I32] * (1 + (len(e.operands) == 4)), BOOL)
    if count:
        message = "bar.red is supported only for all of the block's threads"
        e.check(e.op("eq", count[0], _whole(e)), "divergent-barrier", message)
    word = e.convert(e.negate(truth) if op == "and" else truth, U32)
    e.emit("barrier")
    total = e.action("combine", word, constant(U32, -1), dtype=U32, detail="count")
    e.result(total if op == "popc" else e.op("eq" if op == "and" else "ne", total, 0))


@instruction("bar", "barrier", takes_guard=False)
def _barrier(e: Emitter) -> None:
    if e.take("warp"):
        e.need("sync")
        e.emit("sync_warp", mask_operand(e, e.read(e.expect(1)[0], U32)))
        return
    e.take("cta"), e.take("aligned")
    action = e.need("sync", "arrive", "red")
    if action == "red":
        _reduce(e)
        return
    number, *count = (
        e.read(each, I32) for each in e.expect(1 + (action == "arrive" or len(e.operands) > 1))
    )
    if not count or (count[0].bounds == (_whole(e),) * 2 and not e.code.has_arrivals):
        e.emit("barrier")
    else:
        _named(e, number, count[0], waits=action == "sync")
