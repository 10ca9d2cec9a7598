"""What a GPU's compiler would make of each instruction. None of it changes a value."""

from __future__ import annotations

from collections import Counter, defaultdict

from gpusim.ir import ops
from gpusim.ir.build import defined_by
from gpusim.ir.nodes import Constant, Instr, Value
from gpusim.ir.types import FLOATS, INTEGERS
from gpusim.lower.algebra import split_constant
from gpusim.lower.graph import Graph, incoming_values, loops

_TESTS = frozenset({"lt", "le", "eq", "ne"})
_LOGIC = frozenset({"and", "or", "xor"})
_SUMS = frozenset({"add", "sub"})
_WIDE_SLOTS = {"mul": 3, "mad": 3, "min": 4, "max": 4, "abs": 4, "floor_div": 4, "floor_mod": 4}
_BY_LANE = frozenset({"lane_table", "atomic", "shuffle", "permute", "dpp", "load_matrix"})


def _absorbs(user: Instr, part: Instr) -> bool:
    """Whether one machine instruction does both."""
    dtype = part.results[0].dtype
    if dtype in FLOATS:
        return part.op in ("neg", "abs") and user.op in ops.ARITHMETIC
    if part.op == "convert":
        return _is_widening_product(user) and part.results[0] in user.args[:2]
    if user.op in _LOGIC:
        return part.op in _LOGIC or part.op in _TESTS
    if user.op in _SUMS:
        return part.op in _SUMS
    with_zero = any(isinstance(arg, Constant) and not arg.bits for arg in user.args)
    return user.op in ("eq", "ne") and part.op in _LOGIC and with_zero


def _is_narrow(value: Value) -> bool:
    widening = defined_by(value, "convert")
    return isinstance(value, Constant) or bool(widening and widening.args[0].dtype.itemsize <= 4)


def _is_widening_product(instr: Instr) -> bool:
    is_wide = instr.op in ("mul", "mad") and instr.args[0].dtype.itemsize == 8
    return is_wide and all(map(_is_narrow, instr.args[:2]))


def _wide_slots(instr: Instr) -> int:
    """Arithmetic on 64-bit integers is done a word at a time, and float64 routines are long."""
    dtype = instr.args[-1].dtype
    if dtype.itemsize < 8 or instr.op in ("address", "convert") or _is_widening_product(instr):
        return 1
    if dtype in INTEGERS:
        return _WIDE_SLOTS.get(instr.op, 2)
    return 2 if instr.op in ("select", "div", "sqrt", *ops.LIBRARY_FUNCTIONS) else 1


def slots(graph: Graph, counted: set[Instr | Value]) -> dict[Instr, int]:
    """How many machine instructions each arithmetic one takes: none if its only user absorbs it."""
    uses = Counter(arg for b in graph for i in b.instrs if i in counted for arg in i.args)
    uses.update(value for block in graph for value in (*block.args, block.condition) if value)
    found: dict[Instr, int] = {}
    for block in graph:
        simple: set[Instr] = set()  # those of this block that have absorbed nothing
        for instr in block.instrs:
            if instr.op not in ops.ARITHMETIC or instr not in counted:
                continue
            found[instr] = _wide_slots(instr)
            parts = (arg.source for arg in instr.args if uses[arg] == 1 and arg.source in simple)
            part = next((part for part in parts if part and _absorbs(instr, part)), None)
            if part:
                found[part] = 0
            else:
                simple.add(instr)
    return found


def _counts_trips(condition: Value, params: tuple[Value, ...], own: set[Instr]) -> bool:
    """Whether it compares a variable that takes constant steps with something from outside."""
    test = defined_by(condition, *_TESTS)
    changing = [arg for arg in test.args if arg.source in own or arg in params] if test else []
    return len(changing) == 1 and split_constant(changing[0])[0] in params


def overlapping_loads(graph: Graph) -> set[Instr]:
    """The loads of plain counted loops, which an assembler unrolls so that they go out together."""
    found: set[Instr] = set()
    for first, last in loops(graph).items():
        header, own = graph[first], set(graph[first].instrs)
        if not header.condition or any(block.instrs for block in graph[first + 1 : last + 1]):
            continue
        loads = {i for i in own if i.op not in ops.ARITHMETIC and i.op != "check"}
        if not all(i.op == "load" and i.detail.may_unroll and not i.is_atomic for i in loads):
            continue
        loaded: set[Value] = set()
        for _ in range(2):  # the second time, with what the last trip loaded
            for instr in header.instrs:
                if instr in loads or not loaded.isdisjoint(instr.args):
                    loaded.update(instr.results)
            loaded.update(
                p for p, a in zip(header.params, graph[last].args, strict=True) if a in loaded
            )
        chases = any(not loaded.isdisjoint(load.args) for load in loads)
        if not chases and _counts_trips(header.condition, header.params, own):
            found.update(load for load in loads if load.detail.space == "global")
    return found


def _differs_by_lane(instr: Instr) -> bool:
    if instr.op == "identity":
        return str(instr.detail).startswith(("thread", "lane"))
    return instr.op in _BY_LANE or (instr.op == "load" and instr.detail.space == "local")


def varying(graph: Graph) -> set[Value]:
    """The values that may differ between the lanes of a warp."""
    headers = loops(graph)
    pending = [p for at, block in enumerate(graph) if at not in headers for p in block.params]
    users: defaultdict[Value, list[Value]] = defaultdict(list)
    for param, values in incoming_values(graph).items():
        for value in values:
            users[value].append(param)
    for instr in (instr for block in graph for instr in block.instrs if instr.op != "vote"):
        pending += instr.results * _differs_by_lane(instr)
        for arg in instr.args:
            users[arg] += instr.results
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += users[value]
    return found
