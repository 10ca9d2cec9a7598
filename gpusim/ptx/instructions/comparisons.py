"""Comparisons and selections."""

from __future__ import annotations

from gpusim.ir import types
from gpusim.ir.build import float_constant
from gpusim.ir.nodes import Value, constant
from gpusim.ir.types import BOOL, FLOATS, U16, U32
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions.floats import columns, flush, is_nan
from gpusim.ptx.instructions.integers import signless, widened
from gpusim.ptx.instructions.table import BITS, INTEGERS, REALS, instruction
from gpusim.ptx.symbols import TYPES

_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_UNORDERED = {"equ": "ne", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "num": "nan"}
_TESTS = ("eq", "ne", "lt", "le", "gt", "ge", "neu", "nan", *_UNSIGNED, *_UNORDERED)
_EVERY = (*BITS, *INTEGERS, *REALS)


def _compare(e: Emitter, test: str, a: Value, b: Value) -> Value:
    if test in _UNORDERED:
        return e.negate(_compare(e, _UNORDERED[test], a, b))
    if test == "nan":
        return e.op("or", is_nan(e, a), is_nan(e, b))
    if test == "ne" and a.dtype in FLOATS:
        return e.op("or", e.op("lt", a, b), e.op("lt", b, a))
    if test in ("gt", "ge"):
        return e.op(f"l{test[1]}", b, a)
    return e.op(test[:2], a, b)


def _outcomes(e: Emitter, type_name: str, test: str) -> list[tuple[Value, Value]]:
    """For each comparison, its result and that of the opposite one."""
    joiner, flushes, outcomes = e.take("and", "or", "xor"), e.take("ftz"), []
    for a, b, *other in columns(e, type_name, *[BOOL] * bool(joiner), count=2):
        if a.dtype in FLOATS:
            a, b = (flush(e, x) if flushes else x for x in (a, b))
        else:
            a, b = (signless(e, x) if test in ("eq", "ne") else widened(e, x) for x in (a, b))
        truth = _compare(e, _UNSIGNED.get(test, test), a, b)
        yes, no = (e.op(joiner, x, *other) if joiner else x for x in (truth, e.negate(truth)))
        outcomes.append((yes, no))
    return outcomes


@instruction("setp")
def _set_predicate(e: Emitter) -> None:
    outcomes = _outcomes(e, e.need(*_EVERY), e.need(*_TESTS))
    e.results([yes for yes, _ in outcomes] if outcomes[1:] else outcomes[0])


@instruction("set")
def _set(e: Emitter) -> None:
    target = TYPES[e.need(*INTEGERS, *REALS).removesuffix("x2")]
    outcomes = _outcomes(e, e.need(*_EVERY), e.need(*_TESTS))
    target = U16 if outcomes[1:] and target not in FLOATS else target
    true = float_constant(1.0, target) if target in FLOATS else constant(target, -1)
    results = [e.op("select", yes, true, 0) for yes, _ in outcomes]
    e.result(e.regroup(results, U32)[0] if results[1:] else results[0])


@instruction("selp", "slct")
def _select(e: Emitter) -> None:
    dtype = e.dtype(*_EVERY)
    if dtype not in FLOATS and dtype.itemsize >= 4:
        dtype = types.SIGNED[dtype.itemsize]
    a, b, chooser = e.sources(
        dtype, dtype, BOOL if e.statement.name == "selp" else e.dtype("s32", "f32")
    )
    if chooser.dtype in FLOATS and e.take("ftz"):
        chooser = flush(e, chooser)
    e.result(e.op("select", chooser if chooser.dtype == BOOL else e.op("le", 0, chooser), a, b))
