"""From values to words in virtual registers, and from the IR's instructions to machine ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

from gpusim.errors import Stack
from gpusim.ir import ops
from gpusim.ir.costs import Cost, Native
from gpusim.ir.details import Access
from gpusim.ir.nodes import TRUE, Constant, Instr, Parameter, Value
from gpusim.ir.types import BOOL, I32, INTEGERS, U8, U16, U32, word_count
from gpusim.lower import idioms
from gpusim.lower.dead_code import counted
from gpusim.lower.graph import Block, Graph
from gpusim.lower.program import IDENTITIES, WINDOWS, Instruction, Operand
from gpusim.lower.varying import varying_values

Words = tuple[Operand, ...]

_ZERO = Operand("constant", 0)


class Pool(IntEnum):
    """Only general registers limit occupancy."""

    GENERAL = 0
    PREDICATE = 1
    SHADOW = 2  # those of instructions that are not counted


@dataclass(eq=False)
class Selected:
    """A block in virtual registers. `moves` set its target's parameters, all at once."""

    block: Block
    params: list[int]
    instructions: list[Instruction]
    moves: list[tuple[int, Operand]] = field(default_factory=list)
    condition: Words = ()
    uniform: bool = True  # the condition


class Selector:
    def __init__(self, graph: Graph) -> None:
        self.counted = counted(graph)
        self.forms, self.varying = idioms.forms(graph, self.counted), varying_values(graph)
        self.overlapping = idioms.overlapping_loads(graph)
        self.pools: list[Pool] = []  # by virtual register
        self.lane_tables: dict[tuple[int, ...], int] = {}
        self.undefined: dict[Stack, int] = {}
        self.known: dict[Value, Words] = {}

    def block(self, block: Block) -> Selected:
        selected = Selected(block, self.registers(block.params), [])
        payers: dict[Native, Instruction] = {}
        for instr in block.instrs:
            alias = self.alias(instr)
            if alias:
                self.known[instr.results[0]] = alias
            else:
                selected.instructions += self.instructions(instr)
                if instr.native and instr in self.counted and instr.op in ops.ARITHMETIC:
                    payers[instr.native] = selected.instructions[-1]
                    payers[instr.native].slots = 0
        for native, last in payers.items():
            last.cost, last.slots, last.helpers = native.cost, 1, native.helpers
        if block.args:
            targets = self.registers(block.targets[0].params)
            selected.moves = list(zip(targets, self.words(*block.args), strict=True))
        if block.condition:
            selected.condition = self.words(block.condition)
            selected.uniform = block.condition not in self.varying
        return selected

    def words(self, *values: Value) -> Words:
        return tuple(word for value in values for word in self.known.get(value) or self._new(value))

    def registers(self, values: tuple[Value, ...]) -> list[int]:
        return [word.index for word in self.words(*values)]

    def _new(self, value: Value) -> Words:
        positions = range(word_count(value.dtype))
        if isinstance(value, Constant):
            words = [Operand("constant", value.bits >> 32 * i & 0xFFFFFFFF) for i in positions]
        elif isinstance(value, Parameter):
            words = [Operand("parameter", 2 * value.index + i) for i in positions]
        else:
            pool = Pool.PREDICATE if value.dtype == BOOL else Pool.GENERAL
            pool = pool if (value.source or value) in self.counted else Pool.SHADOW
            words = [self._register(pool) for _ in positions]
        self.known[value] = tuple(words)
        return self.known[value]

    def _register(self, pool: Pool) -> Operand:
        self.pools.append(pool)
        return Operand("register", len(self.pools) - 1)

    def alias(self, instr: Instr) -> Words | None:
        """The result's words, if they exist already and no instruction is needed."""
        if instr.op == "undefined":
            origin = self.undefined.setdefault(instr.stack, len(self.undefined))
            return (Operand("undefined", origin),) * word_count(instr.results[0].dtype)
        if instr.op == "launch_constant":
            return (Operand("constant", instr.detail),)
        if instr.op == "lane_table":
            table = self.lane_tables.setdefault(instr.detail, len(self.lane_tables))
            return (Operand("identity", len(IDENTITIES) + table),)
        if instr.op not in ("move", "convert", "pack", "low_half", "high_half"):
            return None
        words, source, target = self.words(*instr.args), instr.args[0], instr.results[0].dtype
        if instr.op == "move" or (instr.op == "pack" and source.dtype == U32):
            return words
        if instr.op != "convert":
            return (words[instr.op == "high_half"],) if source.dtype.itemsize == 8 else None
        if source.dtype not in INTEGERS or target not in INTEGERS:
            return None
        if source.dtype.itemsize == 8 or (source.dtype in (U8, U16) and target == I32):
            return words[: word_count(target)]
        return (*words, _ZERO) if target.itemsize == 8 and source.bounds[0] >= 0 else None

    def instructions(self, instr: Instr) -> list[Instruction]:
        if instr.op == "converge":
            marker = Instruction("converge", Cost.BRANCH, stack=instr.stack, counted=False)
            marker.detail = instr.detail
            return [marker]
        writes = tuple(self.registers(instr.results))
        if instr.op == "copy_async":
            source, guard, destination = instr.args
            staging = tuple(self._register(Pool.SHADOW) for _ in range(instr.detail[0].size // 4))
            load = self._access(instr, "load", instr.detail[0], source, self.words(guard))
            store = self._access(instr, "store", instr.detail[1], destination, self.words(TRUE))
            load.writes = tuple(word.index for word in staging)
            store.reads, store.counted = store.reads + staging, False
            return [load, store]
        if isinstance(instr.detail, Access):
            address, *rest = instr.args
            result = self._access(instr, instr.op, instr.detail, address, self.words(*rest))
        elif instr.op == "identity":
            result = self._plain(instr, (Operand("identity", IDENTITIES.index(instr.detail)),))
        else:
            result = self._plain(instr, self.words(*instr.args))
        result.writes = writes
        return [result]

    def _plain(self, instr: Instr, reads: Words) -> Instruction:
        signature = instr.signature
        form = self.forms.get(instr) or idioms.Form(ops.cost_of(instr.op, signature), 1, 0)
        return Instruction(
            instr.op,
            form.cost,
            reads=reads,
            stack=instr.stack,
            counted=instr in self.counted,
            types=signature,
            detail=instr.detail,
            witnesses=tuple((value.dtype, self.words(value)) for value in instr.witnesses),
            slots=form.slots,
            helpers=form.helpers,
            uniform=self.varying.isdisjoint(instr.results),
        )

    def _access(
        self, instr: Instr, op: str, access: Access, address: Value, rest: Words
    ) -> Instruction:
        window = () if access.space == "global" else (Operand("constant", WINDOWS[access.space]),)
        result = self._plain(instr, self.words(address) + window + rest)
        result.op, result.detail, result.uniform = op, access, address not in self.varying
        result.overlaps = instr in self.overlapping
        result.counted &= access.mode not in ("constant", "carried")
        result.space, result.size, result.offset = access.space, access.size, access.offset
        return result
