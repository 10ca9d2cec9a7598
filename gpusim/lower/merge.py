"""Merges neighbouring shared accesses into vectors, as ptxas does where it knows the alignment.

A repeated load is dropped. Only those that a front end marks as "mergeable" are touched.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from gpusim.ir import ops
from gpusim.ir.nodes import Constant, Instr, Value
from gpusim.lower.graph import Block, Graph, incoming_values

_ENOUGH = 4  # low zero bits: those of the widest access
_ZEROS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("add", "sub", "or", "xor"), min),
    **dict.fromkeys(("move", "convert", "low_half", "neg"), lambda a: a),
    "and": max,
    "mul": lambda a, b: a + b,
    "mad": lambda a, b, c: min(a + b, c),
    "shl": lambda a, count: a,
    "select": lambda _, a, b: min(a, b),
}


class _Alignments:
    """How many low bits of each integer are always zero."""

    def __init__(self, graph: Graph) -> None:
        incoming = incoming_values(graph)
        self.zeros = dict.fromkeys(incoming, _ENOUGH)  # assumed, until a pass shows otherwise
        changed = True
        while changed:
            for instr in (instr for block in graph for instr in block.instrs):
                if instr.op in _ZEROS and all(t.kind in "iub" for t in instr.signature):
                    self.zeros[instr.results[0]] = _ZEROS[instr.op](*map(self.of, instr.args))
            found = {
                param: min(self.of(param), *map(self.of, args)) for param, args in incoming.items()
            }
            changed = any(self.zeros[param] != count for param, count in found.items())
            self.zeros.update(found)

    def of(self, value: Value) -> int:
        if isinstance(value, Constant):
            bits = value.bits | 1 << _ENOUGH
            return (bits & -bits).bit_length() - 1
        return min(self.zeros.get(value, 0), _ENOUGH)


def _is_mergeable(instr: Instr) -> bool:
    return instr.op in ("load", "store") and instr.detail.mode == "mergeable"


def _place(instr: Instr) -> tuple[Hashable, int]:
    """What accesses must share to be merged, and this one's offset from it."""
    address, guard = instr.args[:2]
    if isinstance(address, Constant):
        return (instr.op, guard), address.bits + instr.detail.offset
    return (instr.op, guard, address), instr.detail.offset


def _merge(group: list[Instr], alignments: _Alignments) -> dict[Instr, Instr | None]:
    """What takes the place of each access. Loads move up to the first, stores down to the last."""
    by_offset = {_place(instr)[1]: instr for instr in group if instr.detail.size >= 4}
    address, changes = group[0].args[0], dict[Instr, Instr | None]()
    if group[0].op == "store" and len(by_offset) < len(group):
        return changes
    known = _ENOUGH if isinstance(address, Constant) else alignments.of(address)
    order = {instr: index for index, instr in enumerate(group)}
    for size in (size for size in (16, 8) if size <= 1 << known):
        for start in [offset for offset in by_offset if offset % size == 0]:
            parts, end = [], start
            while end in by_offset and end < start + size:
                parts.append(by_offset[end])
                end += parts[-1].detail.size
            if end == start + size and parts[1:] and changes.keys().isdisjoint(parts):
                first = parts[0]
                kept = (min if first.op == "load" else max)(parts, key=order.__getitem__)
                data = tuple(word for part in parts for word in part.args[2:])
                results = tuple(word for part in parts for word in part.results)
                buffers = frozenset().union(*(part.detail.buffers for part in parts))
                access = replace(first.detail, size=size, buffers=buffers)
                changes |= dict.fromkeys(parts)
                changes[kept] = Instr(first.op, first.args[:2] + data, results, kept.stack, access)
    return changes


def _carry_halves(group: list[Instr], alignments: _Alignments) -> None:
    """Up to four accesses of two bytes become one. The others stay, uncounted, for the checks."""
    by_offset = {_place(instr)[1]: instr for instr in group if instr.detail.size == 2}
    address, order = group[0].args[0], {instr: index for index, instr in enumerate(group)}
    known = _ENOUGH if isinstance(address, Constant) else alignments.of(address)
    for size in (size for size in (8, 4) if size <= 1 << known):
        for start in [offset for offset in by_offset if offset % size == 0]:
            offsets = range(start, start + size, 2)
            if all(offset in by_offset for offset in offsets):
                parts = sorted(map(by_offset.pop, offsets), key=order.__getitem__)
                for part in parts[1:] if parts[0].op == "load" else parts[:-1]:
                    part.detail = replace(part.detail, mode="carried")


def _groups(instrs: list[Instr]) -> list[list[Instr]]:
    """Accesses from one base that nothing between them could disturb."""
    groups: list[list[Instr]] = []
    pending: dict[Hashable, list[Instr]] = {}
    for instr in instrs:
        is_elsewhere = instr.op in ("load", "store") and instr.detail.space != "shared"
        if instr.op in ops.ARITHMETIC or instr.op in ("check", "identity") or is_elsewhere:
            continue
        key = _place(instr)[0] if _is_mergeable(instr) else None
        only_loads = instr.op == "load" and all(group[0].op == "load" for group in pending.values())
        if key not in pending and not only_loads:
            pending = {}
        if key:
            if key not in pending:
                groups.append(pending.setdefault(key, []))
            pending[key].append(instr)
    return [group for group in groups if group[1:]]


def _drop_repeats(block: Block) -> None:
    """A load of what an earlier one read gets that one's results."""
    copies: dict[Instr, list[Instr]] = {}
    for group in _groups(block.instrs):
        firsts: dict[Hashable, Instr] = {}
        for instr in (instr for instr in group if instr.op == "load"):
            first = firsts.setdefault((_place(instr), instr.signature), instr)
            if first is not instr:
                pairs = zip(first.results, instr.results, strict=True)
                copies[instr] = [Instr("move", (old,), (new,), instr.stack) for old, new in pairs]
    block.instrs = [new for old in block.instrs for new in copies.get(old, [old])]


def merge_shared_accesses(graph: Graph) -> Graph:
    for block in graph:
        _drop_repeats(block)
    groups = [group for block in graph for group in _groups(block.instrs)]
    if groups:
        alignments = _Alignments(graph)
        changes = {old: new for group in groups for old, new in _merge(group, alignments).items()}
        for group in groups:
            _carry_halves(group, alignments)
        for block in graph:
            block.instrs = [new for old in block.instrs if (new := changes.get(old, old))]
    return graph
