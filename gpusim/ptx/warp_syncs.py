"""Pairs the `__syncwarp()` calls in the two arms of a branch, as a GPU does.

    if c: a; sync; b              if c: a  else: x
    else: x; sync; y      ->      sync
                                  if c: b  else: y

Lanes meet only at one instruction, so the branch is closed before the two and opened again after.
"""

from __future__ import annotations

from collections import Counter

from gpusim.ir.nodes import Constant, If, Instr, Jump, Loop, Node, Scope, Value, constant, walk
from gpusim.ir.ops import ARITHMETIC
from gpusim.ir.types import U32

_WHOLE_WARP = constant(U32, -1)
_OPERANDS = ("args", "witnesses", "initial")  # of the nodes that have them


def pair_warp_syncs(body: list[Node]) -> None:
    """In place."""
    if sum(isinstance(node, Instr) and node.op == "sync_warp" for node in walk(body)) > 1:
        _pair_all(body, _uses(body))


def _uses(nodes: list[Node]) -> Counter[Value]:
    uses: Counter[Value] = Counter()
    for node in walk(nodes):
        for name in _OPERANDS:
            uses.update(getattr(node, name, ()))
        uses.update([node.condition] if isinstance(node, If) else ())
    return uses


def _defined(nodes: list[Node]) -> set[Value]:
    names = ("results", "values")
    return {value for node in walk(nodes) for name in names for value in getattr(node, name, ())}


def _pair_all(nodes: list[Node], uses: Counter[Value]) -> None:
    """From the inside out, so that a chain of `else if` pairs all its arms."""
    for at in reversed(range(len(nodes))):
        node = nodes[at]
        if isinstance(node, Scope | Loop):
            _pair_all(node.body, uses)
        elif isinstance(node, If):
            _pair_all(node.then, uses)
            _pair_all(node.otherwise, uses)
            while _pair(nodes, at, uses):
                at += 2


def _mask(sync: Instr) -> Value:
    return sync.args[0] if sync.args else _WHOLE_WARP


def _first_sync(arm: list[Node]) -> Instr | None:
    """Unless the other arm's threads must be seen to miss a barrier, or may meet a nested sync."""
    nested: set[Value] = set()
    for node in arm:
        if isinstance(node, Instr) and node.op == "sync_warp":
            return None if _mask(node) in nested else node
        instrs = [inner for inner in walk([node]) if isinstance(inner, Instr)]
        if any(inner.op == "barrier" for inner in instrs):
            break
        nested.update(_mask(inner) for inner in instrs if inner.op == "sync_warp")
    return None


def _may_vary(condition: Value) -> bool:
    """Within a block."""
    pending, seen = [condition], set()
    while pending:
        value = pending.pop()
        if value in seen or type(value) is not Value:  # a constant or a parameter
            continue
        seen.add(value)
        source = value.source
        if source and source.op in ARITHMETIC:
            pending += source.args
        elif not (source and str(source.detail).startswith(("block.", "grid."))):
            return True
    return False


def _pair(nodes: list[Node], at: int, uses: Counter[Value]) -> bool:
    """Split the branch at the first sync of each arm, if both have one that may name the other."""
    branch, rest = nodes[at], nodes[at + 1 :]
    assert isinstance(branch, If)
    arms = [branch.then, branch.otherwise]
    if not any(map(_first_sync, arms)):
        return False
    leaves = [bool(arm) and isinstance(arm[-1], Jump) for arm in arms]
    if any(leaves):  # what follows belongs to the other arm
        arms, rest = [a if left else a + rest for a, left in zip(arms, leaves, strict=True)], []
    syncs = [sync for sync in map(_first_sync, arms) if sync]
    masks = list(map(_mask, syncs))
    named = {mask.bits for mask in masks if isinstance(mask, Constant)}
    if len(syncs) < 2 or len(named) > 1 or not _may_vary(branch.condition):
        return False
    cuts = [arm.index(sync) for arm, sync in zip(arms, syncs, strict=True)]
    befores = [arm[:cut] for arm, cut in zip(arms, cuts, strict=True)]
    afters = [arm[cut + 1 :] for arm, cut in zip(arms, cuts, strict=True)]
    within = _uses(nodes[at:])
    if any(uses[value] > within[value] for value in _defined(befores[0] + befores[1])):
        return False  # it would be out of reach where it is used, beyond the branch
    passed = [_pass_on(before, after) for before, after in zip(befores, afters, strict=True)]
    mask = Value(U32)
    joined = Scope(values=(mask, *(new for each in passed for new in each.values())))
    for before, own, own_mask in zip(befores, passed, masks, strict=True):
        args = (old if each is own else constant(old.dtype, 0) for each in passed for old in each)
        before.append(Jump(joined, (own_mask, *args), branch.stack))
    joined.body = [If(branch.condition, befores[0], befores[1], branch.stack)]
    meeting = Instr("sync_warp", (mask,) if any(s.args for s in syncs) else (), (), syncs[0].stack)
    nodes[at:] = [joined, meeting, If(branch.condition, afters[0], afters[1], branch.stack), *rest]
    uses.subtract(within)
    uses.update(_uses(nodes[at:]))
    return True


def _pass_on(before: list[Node], after: list[Node]) -> dict[Value, Value]:
    """Give `after` a new value for each that it takes from `before`."""
    defined = _defined(before)
    renamed: dict[Value, Value] = {}

    def rename(*values: Value) -> tuple[Value, ...]:
        return tuple(renamed.setdefault(v, Value(v.dtype)) if v in defined else v for v in values)

    for node in walk(after):
        for name in _OPERANDS:
            if hasattr(node, name):
                setattr(node, name, rename(*getattr(node, name)))
        if isinstance(node, If):
            (node.condition,) = rename(node.condition)
    return renamed
