"""The control-flow graph that the passes work on, and its making from the structured IR.

The order of the blocks is the order of execution: the engine always runs the lanes that are
furthest behind, so lanes that parted meet again at the first block that they share. A front end
must therefore list each loop's blocks together, from its header to the one block that jumps back,
and make every other edge point forwards. A branch's targets have no other predecessor.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from gpusim.errors import Stack
from gpusim.ir.nodes import Function, If, Instr, Jump, Loop, Node, Scope, Value, walk


@dataclass(eq=False, slots=True)
class Block:
    """Straight code, then an exit (no targets), a jump with `args`, or a branch on `condition`."""

    params: tuple[Value, ...] = ()
    instrs: list[Instr] = field(default_factory=list)
    targets: tuple[Block, ...] = ()
    args: tuple[Value, ...] = ()
    condition: Value | None = None
    stack: Stack = ()

    def jump(self, target: Block, args: tuple[Value, ...], stack: Stack) -> None:
        self.targets, self.args, self.condition, self.stack = (target,), args, None, stack

    def uses(self) -> list[Value]:
        """The operands of its instructions and of its jump or branch."""
        operands = [arg for instr in self.instrs for arg in instr.args]
        return [*operands, *self.args, *filter(None, [self.condition])]


Graph = list[Block]


def loops(graph: Graph) -> dict[int, int]:
    """For the position of each loop's header, that of its last block."""
    position = {block: index for index, block in enumerate(graph)}
    return {
        position[target]: index
        for index, block in enumerate(graph)
        for target in block.targets
        if position[target] <= index
    }


def incoming_values(graph: Graph) -> dict[Value, list[Value]]:
    """For each block parameter, the values that jumps give it."""
    incoming: dict[Value, list[Value]] = {}
    for block in graph:
        if block.args:
            for param, arg in zip(block.targets[0].params, block.args, strict=True):
                incoming.setdefault(param, []).append(arg)
    return incoming


def twin_parameters(graph: Graph) -> dict[Value, Value]:
    """Block parameters that always equal an earlier one, as two windows that move together do."""
    incoming = incoming_values(graph)
    twins: dict[Value, Value] = {}
    for block in graph:
        firsts: dict[Hashable, Value] = {}
        for param in block.params:
            history = tuple(_in_terms_of(param, value) for value in incoming.get(param, ()))
            first = firsts.setdefault((param.dtype, param.bounds, history), param)
            if first is not param:
                twins[param] = first
    return twins


def _in_terms_of(param: Value, value: Value) -> Hashable:
    """`value`, or the addition that steps `param` to it."""
    step = value.source
    if step is None or step.op != "add" or param not in step.args:
        return value
    return tuple(None if arg is param else arg for arg in step.args)


def _waits_in_second_arm(node: If) -> bool:
    """Such an arm goes first, so that the engine sees the other one pass its barrier by."""
    arms = (node.then, node.otherwise)
    if not all(arms):
        return False
    first, second = (arm[-1].target if isinstance(arm[-1], Jump) else node for arm in arms)
    waits = (any(isinstance(n, Instr) and n.op == "barrier" for n in walk(arm)) for arm in arms)
    return first is second and list(waits) == [False, True]


def from_structured(function: Function) -> Graph:
    graph: Graph = [Block()]
    labels: dict[Scope | Loop, Block] = {}

    def add(nodes: list[Node]) -> bool:
        """Whether the last block is still open."""
        alive = True
        for node in nodes:
            block = graph[-1]
            if isinstance(node, Instr):
                block.instrs.append(node)
            elif isinstance(node, Jump):
                block.stack, alive = node.stack, False
                if node.target is not None:
                    block.jump(labels[node.target], node.args, node.stack)
            elif isinstance(node, If):
                alive = add_branch(node)
            elif isinstance(node, Loop):
                labels[node] = Block(node.values)
                block.jump(labels[node], node.initial, node.stack)
                graph.append(labels[node])
                alive = add(node.body)
            else:
                labels[node] = Block(node.values)
                add(node.body)
                graph.append(labels[node])
        return alive

    def add_branch(node: If) -> bool:
        block, after, alive = graph[-1], Block(), False
        block.targets, block.condition, block.stack = (Block(), Block()), node.condition, node.stack
        arms = list(zip(block.targets, (node.then, node.otherwise), strict=True))
        for start, arm in reversed(arms) if _waits_in_second_arm(node) else arms:
            graph.append(start)
            if add(arm):
                graph[-1].jump(after, (), node.stack)
                alive = True
        if alive:
            graph.append(after)
        return alive

    add(function.body)
    return graph
