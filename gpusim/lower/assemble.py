"""Lays the blocks out as one list of instructions, in real registers."""

from __future__ import annotations

from collections import Counter

from gpusim.errors import Stack
from gpusim.ir.costs import Cost
from gpusim.ir.types import U32
from gpusim.lower.graph import Block, Graph, loops
from gpusim.lower.program import RUN_ENDERS, Instruction, Operand
from gpusim.lower.select import Selected

LONGEST_RUN = 128
"""Instructions. The engine can stop only between runs, and needs room for one run's events."""


class Assembler:
    def __init__(self, rows: dict[int, int], first_shadow_row: int, spare_row: int) -> None:
        self.rows, self.first_shadow_row, self.spare_row = rows, first_shadow_row, spare_row

    def assemble(self, blocks: list[Selected], polling: dict[Block, int]) -> list[Instruction]:
        """`polling` has the last block and the bit of each loop that waits for other threads."""
        arms = _arm_ends([each.block for each in blocks])
        bodies = {
            each.block: [*map(self._place, each.instructions), *self._moves(each, arms)]
            for each in blocks
        }
        shortcuts = _shortcuts(bodies, polling)
        kept = [each for each in blocks if each.block not in shortcuts]
        code: list[Instruction] = []
        starts: dict[Block, int] = {}
        endings: list[tuple[int, list[Block]]] = []
        for each in kept:
            starts[each.block] = len(code)
            _append_runs(code, bodies[each.block])
            targets = [shortcuts.get(target, target) for target in each.block.targets]
            endings.append((len(code), targets))
            op = ("exit", "jump", "branch")[len(targets)]
            reads = tuple(map(self._operand, each.condition))
            bit = polling.get(each.block)
            code.append(Instruction(op, Cost.BRANCH, (), reads, each.block.stack, detail=bit))
            code[-1].uniform = each.uniform
            only_moves = each.moves and not any(i.counted for i in each.instructions)
            code[-1].slots = int(not only_moves)  # they would precede the branch that leads here
        for pc, targets in endings:
            code[pc].targets = tuple(starts[target] for target in targets)
            code[pc].counted = code[pc].targets != (pc + 1,)
        return code

    def _operand(self, operand: Operand) -> Operand:
        is_register = operand.kind == "register"
        return Operand("register", self.rows[operand.index]) if is_register else operand

    def _place(self, instruction: Instruction) -> Instruction:
        instruction.writes = tuple(self.rows[register] for register in instruction.writes)
        instruction.reads = tuple(map(self._operand, instruction.reads))
        instruction.witnesses = tuple(
            (dtype, tuple(map(self._operand, words))) for dtype, words in instruction.witnesses
        )
        return instruction

    def _moves(self, selected: Selected, arms: set[Block]) -> list[Instruction]:
        """The block's simultaneous moves, one after another. A cycle goes through the spare row."""
        pending = {self.rows[target]: self._operand(source) for target, source in selected.moves}
        pending = {row: old for row, old in pending.items() if old != Operand("register", row)}
        ordered: list[Instruction] = []
        while pending:
            needed = set(pending.values())
            ready = [row for row in pending if Operand("register", row) not in needed]
            ordered += [self._move(row, pending.pop(row), selected.block.stack) for row in ready]
            if not ready:
                saved, spare = next(iter(pending.values())), Operand("register", self.spare_row)
                ordered.append(self._move(self.spare_row, saved, selected.block.stack))
                pending = {row: spare if old == saved else old for row, old in pending.items()}
        for move in ordered:
            # A GPU's allocator needs no copy for a loop, but one to choose between two values.
            is_choice = selected.block in arms and move.writes != (self.spare_row,)
            move.slots = int(is_choice or move.reads[0].kind != "register")
        return ordered

    def _move(self, row: int, source: Operand, stack: Stack) -> Instruction:
        counted = (source.index if row == self.spare_row else row) < self.first_shadow_row
        return Instruction("move", Cost.MOVE, (row,), (source,), stack, counted, (U32, U32))


def _arm_ends(graph: Graph) -> set[Block]:
    """The blocks that jump ahead without entering or leaving a loop."""
    innermost = [0] * len(graph)
    for header, last in sorted(loops(graph).items()):
        innermost[header : last + 1] = [header] * (last + 1 - header)
    position = {block: index for index, block in enumerate(graph)}
    jumps = ((position[block], position[block.targets[0]]) for block in graph if block.args)
    return {graph[a] for a, b in jumps if a < b and innermost[a] == innermost[b]}


def _shortcuts(
    bodies: dict[Block, list[Instruction]], polling: dict[Block, int]
) -> dict[Block, Block]:
    """Where to go instead of each block that only jumps on.

    One that gathers lanes before a jump back stays, or they would start the next trip apart.
    """
    order = {block: index for index, block in enumerate(bodies)}
    entries = Counter(target for block in bodies for target in block.targets)
    shortcuts: dict[Block, Block] = {}
    headers = {t for block in bodies for t in block.targets if order[t] <= order[block]}
    for block in reversed(list(bodies)[1:]):
        if bodies[block] or len(block.targets) != 1 or block in polling or block in headers:
            continue
        target = shortcuts.get(block.targets[0], block.targets[0])
        if order[target] > order[block] or entries[block] == 1:
            shortcuts[block] = target
    return shortcuts


def _append_runs(code: list[Instruction], body: list[Instruction]) -> None:
    length = 0
    for instruction in body:
        if length == LONGEST_RUN - 1:
            code.append(Instruction("jump", Cost.BRANCH, stack=instruction.stack, counted=False))
            code[-1].targets, length = (len(code),), 0
        code.append(instruction)
        length = 0 if instruction.op in RUN_ENDERS else length + 1
