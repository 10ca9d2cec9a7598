"""What a GPU's compiler would make of each instruction. None of it changes a value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpusim.ir import ops
from gpusim.ir.build import defined_by
from gpusim.ir.costs import Cost
from gpusim.ir.nodes import Constant, Instr, Value
from gpusim.ir.types import F16, F32, FLOATS, INTEGERS, DType
from gpusim.lower.algebra import split_constant
from gpusim.lower.graph import Graph, loops
from gpusim.lower.subwords import free_steps, is_slow_conversion

_LOGIC = frozenset({"and", "or", "xor"})
DIVISIONS = frozenset({"quotient", "remainder", "floor_div", "floor_mod"})
_BRANCHING = frozenset({"sin", "cos", "tan", "pow", "atan2", "log1p"})
_SUMS = frozenset({"add", "sub"})
_WIDE_SLOTS = {"mul": 3, "mad": 3, **dict.fromkeys(("min", "max", "abs", *DIVISIONS), 4)}
_UNISSUED = frozenset({"check", "move", "pack", "low_half", "high_half"})
# For a library's functions, the instructions beyond those of `exp`.
_HELPERS = {
    "exp2": 3,
    "rsqrt": 3,
    "leading_zeros": 1,
    **dict.fromkeys(ops.LIBRARY_FUNCTIONS, 17),
    "exp": 0,
    "cosh": 7,
    "tanh": 8,
    "atan": 10,
    "atan2": 31,
    "pow": 60,
}
_SIGNED_DIVISION = 7  # helpers
_REPEATED_DIVISION = 7  # instructions, with the reciprocal at hand
_UNROLLED_BODY = 34  # an assembler unrolls no loop of more instructions
_SCALES = (0.125, 0.25, 0.5, 2, 4, 8)  # that a float32 multiplication applies for free


def is_branching(op: str, cost: Cost, types: Sequence[DType]) -> bool:
    """Whether an operation's routine has a branch or a call in it. Nothing moves past that."""
    if op in DIVISIONS:
        return types[0].itemsize == 8
    return cost == Cost.DIVIDE_FLOAT or (cost == Cost.LIBRARY and op in _BRANCHING)


def has_branch(instr: Instr) -> bool:
    if instr.op not in ops.ARITHMETIC:
        return False
    cost = instr.native.cost if instr.native else ops.cost_of(instr.op, instr.signature)
    return is_branching(instr.op, cost, instr.signature)


def _absorbs(user: Instr, part: Instr) -> bool:
    """Whether one machine instruction does both."""
    dtype = part.results[0].dtype
    if dtype in FLOATS:
        if part.op == user.op == "mul" and isinstance(user.args[1], Constant):
            return dtype == F32 and user.args[1].number in _SCALES
        return part.op in ("neg", "abs") and user.op in ops.ARITHMETIC
    if part.op == "convert" and dtype.itemsize == 8 and user.op in _SUMS:
        return part.args[0].dtype in INTEGERS
    if part.op == "convert":
        return _is_widening_product(user) and part.results[0] in user.args[:2]
    if user.op in _LOGIC:
        return part.op in _LOGIC or part.op in ops.COMPARISONS
    if user.op in _SUMS:
        return part.op in _SUMS
    with_zero = any(isinstance(arg, Constant) and not arg.bits for arg in user.args)
    return user.op in ("eq", "ne") and part.op in _LOGIC and with_zero


def _conditional_slots(user: Instr, value: Value, simple: set[Instr]) -> int | None:
    """What is left of a choice, if `value` is computed under its predicate instead.

    That is nothing if it updates the other choice, and else a copy.
    """
    update = value.source
    if user.op != "select" or value not in user.args[1:] or not update or update not in simple:
        return None
    other = user.args[1] if value is user.args[2] else user.args[2]
    if other in update.args:
        return 0
    return 1 if other.source in simple else None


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
        if instr.op in ("mul", "mad") and isinstance(instr.args[1], Constant):
            return 2
        return _WIDE_SLOTS.get(instr.op, 2)
    return 2 if instr.op in ("select", "div", "sqrt", *ops.LIBRARY_FUNCTIONS) else 1


class Form(NamedTuple):
    """The machine instructions for an arithmetic one of the IR."""

    cost: Cost
    slots: int  # of that class: none if another absorbs it
    helpers: int  # simple ones around them


def _form(instr: Instr, has_reciprocal: bool) -> Form:
    cost, slots = ops.cost_of(instr.op, instr.signature), _wide_slots(instr)
    if is_slow_conversion(instr):
        return Form(Cost.CONVERT, 1, 0)
    if instr.op == "convert" and instr.signature == (F16, F32):  # a sum with zero, at half rate
        return Form(Cost.MULTIPLY, 1, 0)
    if instr.op in DIVISIONS:
        helpers = _SIGNED_DIVISION * (instr.args[0].dtype.kind == "i")
        if has_reciprocal:
            return Form(Cost.MULTIPLY, slots * _REPEATED_DIVISION, helpers)
        return Form(cost, slots, helpers)
    return Form(cost, slots, _HELPERS.get(instr.op, 0))


def _repeated_divisions(graph: Graph) -> set[Instr]:
    """Those that find their divisor's reciprocal ready: it was used before, or outside the loop.

    An assembler moves only one reciprocal of a signed divisor out of a loop.
    """
    found, divisors, own = set[Instr](), set[Value](), set[Value]()
    ends, end, moved_signed = loops(graph), -1, False
    for index, block in enumerate(graph):
        if index in ends:
            end, own, moved_signed = ends[index], set(), False
        own.update(block.params)
        for instr in block.instrs:
            own.update(instr.results)
            if instr.op not in DIVISIONS or has_branch(instr):
                continue
            divisor = instr.args[1]
            is_signed, is_invariant = divisor.dtype.kind == "i", index <= end and divisor not in own
            if divisor in divisors:
                found.add(instr)
            elif is_invariant and not (is_signed and moved_signed):
                found.add(instr)
                moved_signed |= is_signed
            divisors.add(divisor)
    return found


def forms(graph: Graph, counted: set[Instr | Value]) -> dict[Instr, Form]:
    uses = Counter(arg for b in graph for i in b.instrs if i in counted for arg in i.args)
    uses.update(value for block in graph for value in (*block.args, block.condition) if value)
    repeated, free, found = _repeated_divisions(graph), free_steps(graph), dict[Instr, Form]()
    for block in graph:
        simple: set[Instr] = set()  # those of this block that have absorbed nothing
        for instr in block.instrs:
            if instr.op not in ops.ARITHMETIC or instr not in counted or instr.native:
                continue
            found[instr] = _form(instr, instr in repeated)
            if instr in free:
                found[instr] = found[instr]._replace(slots=0)
                continue
            parts = (arg.source for arg in instr.args if uses[arg] == 1 and arg.source in simple)
            part = next((part for part in parts if part and _absorbs(instr, part)), None)
            choices = (_conditional_slots(instr, a, simple) for a in instr.args if uses[a] == 1)
            if left := [slots for slots in choices if slots is not None]:
                found[instr] = Form(Cost.MOVE, min(left) * found[instr].slots, 0)
            elif part:
                found[part] = found[part]._replace(slots=0)
            else:
                simple.add(instr)
    return found


def _whatever_its_sign(value: Value) -> Value:
    while view := defined_by(value, "move"):
        value = view.args[0]
    return value


def _counts_trips(condition: Value, params: tuple[Value, ...], own: set[Instr]) -> bool:
    """Whether it compares a variable that takes constant steps with something from outside."""
    test = defined_by(condition, *ops.COMPARISONS)
    compared = map(_whatever_its_sign, test.args if test else ())
    changing = [arg for arg in compared if arg.source in own or arg in params]
    return len(changing) == 1 and _whatever_its_sign(split_constant(changing[0])[0]) in params


def overlapping_loads(graph: Graph) -> set[Instr]:
    """The loads of short counted loops, which an assembler unrolls so that they go out together."""
    found: set[Instr] = set()
    for first, last in loops(graph).items():
        header, own = graph[first], set(graph[first].instrs)
        if not header.condition or any(block.instrs for block in graph[first + 1 : last + 1]):
            continue
        issued = [i for i in own if i.op not in _UNISSUED]
        size = len({instr.native or instr for instr in issued})
        accesses = [instr for instr in issued if instr.op not in ops.ARITHMETIC]
        is_plain = all(i.op in ("load", "store") and i.detail.may_unroll for i in accesses)
        is_short = size <= _UNROLLED_BODY and not any(map(has_branch, issued))
        if is_short and is_plain and _counts_trips(header.condition, header.params, own):
            found.update(instr for instr in accesses if instr.op == "load" and not instr.is_atomic)
    return found
