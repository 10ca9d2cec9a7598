"""Bytes and half words. One instruction picks any of them out of a register, and extends it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Instr, Value
from gpusim.ir.types import F16, F32, I32, INTEGERS, U8, U16
from gpusim.lower.graph import Graph

_HALVES = ("low_half", "high_half")
_PAIRABLE = ("add", "sub", "mul", "fma")


def _is_view(instr: Instr) -> bool:
    return instr.op == "move" or (
        instr.op == "convert" and instr.signature in ((U8, I32), (U16, I32))
    )


def _is_step(instr: Instr) -> bool:
    """Whether it narrows, widens or splits integers that fit in a register."""
    if instr.op not in ("convert", *_HALVES):
        return False
    sizes = [dtype.itemsize for dtype in instr.signature]
    return min(sizes) < 4 and max(sizes) <= 4 and INTEGERS.issuperset(instr.signature)


def _extends_a_load(convert: Instr) -> bool:
    """A load of a narrow integer fills its register by itself."""
    source = convert.args[0]
    while step := defined_by(source, "move", "convert"):
        source = step.args[0]
    is_loaded = bool(defined_by(source, "load")) and source.dtype in INTEGERS
    return convert.op == "convert" and is_loaded and source.dtype.itemsize < 4


def is_slow_conversion(instr: Instr) -> bool:
    """A signed byte or half word becomes a float in the special function pipe."""
    if instr.op != "convert" or instr.signature != (I32, F32):
        return False
    widening = defined_by(instr.args[0], "convert")
    return bool(widening and _is_step(widening) and widening.args[0].dtype.kind == "i")


def _works_on_halves(instr: Instr) -> bool:
    return instr.op in _PAIRABLE and instr.results[0].dtype == F16


def _pair_in(pack: Instr) -> list[Instr]:
    """Two like operations on float16 are one, which leaves both results in a register."""
    views = (defined_by(half, "move") for half in pack.args)
    low, high = (view and view.args[0].source for view in views)
    is_pair = low and high and low is not high and low.op == high.op and _works_on_halves(low)
    return [pack, low] if low and is_pair else []


def _picks_its_operand(user: Instr | None) -> bool:
    if user is None:
        return False
    is_from_narrow = user.op == "convert" and user.args[0].dtype.itemsize < 4
    is_moved = user.op in ("pack", "store") or _is_step(user)
    return is_moved or is_from_narrow or is_slow_conversion(user) or _works_on_halves(user)


def free_steps(graph: Graph) -> set[Instr]:
    """Those that a load has done, that all their users do as they read, or that a twin does."""
    users: defaultdict[Value | None, list[Instr | None]] = defaultdict(list)
    for block in graph:
        for value in (*block.args, block.condition):
            users[value].append(None)
        for instr in block.instrs:
            for arg in instr.args:
                users[arg].append(instr)

    def readers(instr: Instr) -> Iterator[Instr | None]:
        for user in users[instr.results[0]]:
            yield from readers(user) if user and _is_view(user) else [user]

    instrs = [instr for block in graph for instr in block.instrs]
    steps = filter(_is_step, instrs)
    free = {s for s in steps if _extends_a_load(s) or all(map(_picks_its_operand, readers(s)))}
    return free.union(*(_pair_in(instr) for instr in instrs if instr.op == "pack"))
