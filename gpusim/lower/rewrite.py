"""The main pass. It copies a graph, and on the way it

- folds constants and applies the algebra,
- computes each expression once, and outside every loop that does not change it,
- drops checks that cannot fail and branches that always go one way,
- turns small branches that only compute into selects.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from gpusim.errors import Stack
from gpusim.ir import ops
from gpusim.ir.build import Builder, all_constant, defined_by, fold, result_bounds, result_type
from gpusim.ir.costs import Cost, Native
from gpusim.ir.nodes import Constant, Instr, Interval, Value, constant
from gpusim.ir.types import I32, I64, INTEGERS, U64, DType
from gpusim.lower import algebra
from gpusim.lower.graph import Block, Graph, loops, twin_parameters

_SPECULATED_INSTRUCTIONS = 6
_SLOW = frozenset({Cost.DIVIDE_FLOAT, Cost.DIVIDE_INTEGER, Cost.LIBRARY})
_LARGEST_OFFSET = 1 << 23  # what a GPU's memory instruction can hold
_CASTS = ("move", "convert")


def _is_launch_constant(value: Value) -> bool:
    while cast := defined_by(value, *_CASTS):
        value = cast.args[0]
    return bool(defined_by(value, "launch_constant"))


@dataclass(eq=False)
class _Place:
    """A new block, with its position in time and in the dominator tree."""

    order: int
    dominator: _Place | None
    block: Block = field(default_factory=Block)


class Rewriter(Builder):
    def __init__(self, graph: Graph) -> None:
        self.old = graph
        self.twins = twin_parameters(graph)
        self.values: dict[Value, Value] = {}
        self.known: dict[Hashable, tuple[Value, _Place]] = {}
        self.birth: dict[Value, _Place] = {}
        self.places = [_Place(0, None)]
        self.orders = iter(range(1, 1 << 62))
        # The current place's dominators, outermost first; and the open loops, likewise.
        self.dominators = dict.fromkeys(self.places)
        self.open_loops: list[tuple[int, _Place]] = []
        self.stack: Stack = ()
        self.native: Native | None = None
        self.counted_trips = False  # since the last load, in a branch that has been dropped

    def run(self) -> Graph:
        ends = loops(self.old)
        arrivals: dict[Block, list[tuple[_Place, int]]] = {self.old[0]: []}
        headers: dict[Block, Block] = {}
        for index, old in enumerate(self.old):
            self.open_loops = [loop for loop in self.open_loops if index <= loop[0]]
            if old not in arrivals:
                continue
            if index:
                self._enter(old, arrivals.pop(old), is_header=index in ends)
            place = self.places[-1]
            if index in ends:
                headers[old], self.counted_trips = place.block, False
                self.open_loops.append((ends[index], place))
            for instr in old.instrs:
                self.stack, self.native = instr.stack, instr.native
                self.copy(instr)
            self.native = None
            self._copy_ending(old, place.block)
            for slot, target in enumerate(place.block.targets):
                if target in headers:
                    place.block.targets = (headers[target],)
                else:
                    arrivals.setdefault(target, []).append((place, slot))
        return [place.block for place in self.places]

    def lookup(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple(self.values.get(value, value) for value in values)

    def copy(self, instr: Instr) -> None:
        args = self.lookup(instr.args)
        if instr.op in ops.ARITHMETIC:
            result = instr.results[0]
            self.values[result] = self.compute(instr.op, *args, dtype=result.dtype)
        elif instr.op != "check" or self._may_fail(args[0]):
            self.copy_action(instr, args, instr.detail)

    def copy_action(self, instr: Instr, args: tuple[Value, ...], detail: Any) -> None:
        if instr.op == "load" and detail.space == "global" and self.counted_trips:
            detail, self.counted_trips = replace(detail, follows_branch=detail.may_unroll), False
        results = self._fresh(instr.results)
        self.emit(instr.op, args, results, detail, self.lookup(instr.witnesses))

    def emit(
        self,
        op: str,
        args: tuple[Value, ...] = (),
        results: tuple[Value, ...] = (),
        detail: Any = None,
        witnesses: tuple[Value, ...] = (),
    ) -> None:
        self.places[-1].block.instrs.append(Instr(op, args, results, self.stack, detail, witnesses))

    def compute(
        self, op: str, *args: Value, dtype: DType | None = None, bounds: Interval | None = None
    ) -> Value:
        # Bounds are worked out afresh: what held under a branch may not hold once hoisted.
        row, dtype = ops.ARITHMETIC[op], dtype or result_type(op, args)
        if row.folds and all_constant(args):
            return fold(op, args, dtype)
        if row.commutative and isinstance(args[0], Constant):
            args = args[::-1]
        key = (op, dtype, frozenset(args) if row.commutative else args)
        if found := self._recall(key):
            return found
        bounds = result_bounds(op, args, dtype)
        is_opaque = op in _CASTS and _is_launch_constant(args[0])
        if bounds and bounds[0] == bounds[1] and not is_opaque:
            return constant(dtype, bounds[0])
        result = self.simplify(op, args, dtype)
        if result is None:
            result, place = Value(dtype, bounds), self._earliest(args)
            place.block.instrs.append(Instr(op, args, (result,), self.stack, native=self.native))
            self.birth[result] = place
        self.known[key] = (result, self.birth.get(result, self.places[0]))
        return result

    def simplify(self, op: str, args: tuple[Value, ...], dtype: DType) -> Value | None:
        return algebra.simplify(self, op, args, dtype)

    def _recall(self, key: Hashable) -> Value | None:
        value, place = self.known.get(key, (None, None))
        return value if place in self.dominators else None

    def _may_fail(self, condition: Value) -> bool:
        if condition.bounds[0] or self._recall(("check", condition)):
            return False
        self.known["check", condition] = (condition, self.places[-1])
        return True

    def _earliest(self, args: tuple[Value, ...]) -> _Place:
        """Just before the outermost open loop that changes none of `args`."""
        if self.open_loops:
            newest = max(self.birth.get(arg, self.places[0]).order for arg in args)
            for _, header in self.open_loops:
                if newest < header.order and header.dominator:
                    return header.dominator
        return self.places[-1]

    def _fresh(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        for value in values:
            self.values[value] = Value(value.dtype, value.bounds)
            self.birth[self.values[value]] = self.places[-1]
        return self.lookup(values)

    def _copy_ending(self, old: Block, new: Block) -> None:
        """The targets stay old blocks until each is entered."""
        new.targets, new.args, new.stack = old.targets, self.lookup(old.args), old.stack
        new.condition = condition = old.condition and self.lookup((old.condition,))[0]
        if isinstance(condition, Constant):
            new.jump(old.targets[not condition.bits], (), old.stack)
            self.counted_trips |= _counts_left_over_trips(old)
        elif condition:
            positive, negated = algebra.split_constant(condition, "xor")
            if negated:
                new.condition, new.targets = positive, old.targets[::-1]

    def _enter(self, old: Block, arrivals: list[tuple[_Place, int]], is_header: bool) -> None:
        sources = [place for place, _ in arrivals]
        if not is_header and self._flatten(sources):
            sources = self.places[-1:]
        if not is_header and sources == self.places[-1:] and not sources[0].block.condition:
            self.values.update(zip(old.params, sources[0].block.args, strict=True))
            return
        place = _Place(next(self.orders), _common_dominator(sources))
        self.places.append(place)
        self._move_to(place)
        for source, slot in arrivals:
            targets = source.block.targets
            source.block.targets = (*targets[:slot], place.block, *targets[slot + 1 :])
        columns = list(zip(*(source.block.args for source in sources), strict=True))
        varying = [i for i, column in enumerate(columns) if is_header or len(set(column)) > 1]
        self.values.update(zip(old.params, (column[0] for column in columns), strict=True))
        place.block.params = self._fresh(tuple(old.params[i] for i in varying))
        self.values.update((p, self.values[self.twins[p]]) for p in old.params if p in self.twins)
        for source in sources:
            source.block.args = tuple(source.block.args[i] for i in varying)

    def _move_to(self, place: _Place) -> None:
        missing: list[_Place] = []
        ancestor: _Place | None = place
        while ancestor and ancestor not in self.dominators:
            missing.append(ancestor)
            ancestor = ancestor.dominator
        while next(reversed(self.dominators)) is not ancestor:
            self.dominators.popitem()
        self.dominators.update(dict.fromkeys(reversed(missing)))

    def _flatten(self, arms: list[_Place]) -> bool:
        """If the last two blocks are a branch's cheap arms, compute both in the block before."""
        if len(arms) != 2 or arms != self.places[-2:] or len(self.places) < 3:
            return False
        fork = self.places[-3]
        blocks, condition = fork.block.targets, fork.block.condition
        if not condition or set(blocks) != {arm.block for arm in arms}:
            return False
        instrs = arms[0].block.instrs + arms[1].block.instrs
        if len(instrs) > _SPECULATED_INSTRUCTIONS or not all(map(_is_cheap, instrs)):
            return False
        del self.places[-2:]
        self._move_to(fork)
        fork.block.instrs += instrs
        self.birth.update((instr.results[0], fork) for instr in instrs)
        self.stack = fork.block.stack
        pairs = zip(blocks[0].args, blocks[1].args, strict=True)
        chosen = tuple(self.compute("select", condition, *pair) for pair in pairs)
        fork.block.jump(blocks[0].targets[0], chosen, self.stack)
        return True


def _counts_left_over_trips(block: Block) -> bool:
    """The odd trips of an unrolled loop are each behind a test for equality."""
    test = block.condition and algebra.split_constant(block.condition, "xor")[0]
    return bool(test and defined_by(test, "eq", "ne"))


def _is_cheap(instr: Instr) -> bool:
    return instr.op in ops.ARITHMETIC and ops.cost_of(instr.op, instr.signature) not in _SLOW


def _common_dominator(places: list[_Place]) -> _Place:
    common = places[-1]
    for place in reversed(places):
        while place is not common:
            if place.order < common.order:
                place, common = common, place
            place = place.dominator or common
    return common


def _as_int32(value: Value) -> Value | None:
    """What a 64-bit integer has been widened from."""
    if isinstance(value, Constant):
        return constant(I32, value.bits) if abs(value.number) < 1 << 31 else None
    widening = defined_by(value, "convert")
    return widening.args[0] if widening and widening.args[0].dtype == I32 else None


class Fuser(Rewriter):
    """The last rewrite: forms integer multiply-adds, and moves constants into memory accesses."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.fused: set[Instr] = set()  # the products of several instructions that a sum has taken

    def simplify(self, op: str, args: tuple[Value, ...], dtype: DType) -> Value | None:
        if op == "add" and dtype in INTEGERS:
            for product, addend in (args, args[::-1]):
                if factors := defined_by(product, "mul"):
                    if factors in self.fused:  # it is worth an instruction of its own
                        continue
                    if factors.native:
                        self.fused.add(factors)
                        self.native = self.native or replace(factors.native)
                    narrow = [x for x in map(_as_int32, factors.args) if x and dtype == I64]
                    if narrow[1:]:
                        return self.view(
                            self.compute("address", self.view(addend, U64), *narrow), dtype
                        )
                    return self.compute("mad", *factors.args, addend)
        return None

    def copy_action(self, instr: Instr, args: tuple[Value, ...], detail: Any) -> None:
        if instr.op == "copy_async":
            source, load = self._fold_address(instr.args[0], detail[0])
            destination, store = self._fold_address(instr.args[2], detail[1])
            args, detail = (source, args[1], destination), (load, store)
        elif instr.op in ops.ACCESSES:
            address, detail = self._fold_address(instr.args[0], detail)
            args = (address, *args[1:])
        super().copy_action(instr, args, detail)

    def _fold_address(self, address: Value, access: Any) -> tuple[Value, Any]:
        """Split an address of the old graph into a new one and the access's offset."""
        retyped = defined_by(address, "move")
        rest, offset = algebra.split_constant(retyped.args[0] if retyped else address)
        if offset and abs(offset) < _LARGEST_OFFSET:
            return self.view(self.lookup((rest,))[0], address.dtype), replace(access, offset=offset)
        scaled = defined_by(address, "address")
        if scaled and isinstance(scaled.args[2], Constant):
            base, index, scale = scaled.args
            rest, elements = algebra.split_constant(index)
            elements = index.number if isinstance(index, Constant) else elements
            offset = elements * scaled.args[2].number
            if abs(offset) < _LARGEST_OFFSET:
                (folded,) = self.lookup((base,))
                if not isinstance(index, Constant):
                    folded = self.compute("address", folded, *self.lookup((rest,)), scale)
                return folded, replace(access, offset=offset)
        return self.lookup((address,))[0], access
