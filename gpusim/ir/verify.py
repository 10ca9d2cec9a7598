"""Checks that a function is well formed: types match, and values are defined before their use."""

from __future__ import annotations

from gpusim.errors import CompileError, Stack
from gpusim.ir import ops
from gpusim.ir.details import Access
from gpusim.ir.nodes import Constant, Function, If, Instr, Jump, Loop, Node, Scope, Value
from gpusim.ir.types import BOOL, I32, U32, U64

_SIGNATURES = ops.SIGNATURES | {
    "shuffle": frozenset({(U32, I32, I32, U32), (U32, I32, I32, U32, U32)}),
    "permute": frozenset({(U32, I32, U32, U32)}),
    "dpp": frozenset({(U32, I32, U32, U32)}),
    "vote": frozenset({(BOOL, BOOL), (BOOL, U32), (BOOL, U64)}),
    "combine": frozenset({(U32, U32, U32)}),
    "check": frozenset({(BOOL,)}),
}


def verify(function: Function) -> None:
    """Raise `CompileError` at the line of the first malformed node."""
    if _Verifier(function).run(function.body):
        raise CompileError("malformed IR: the kernel does not end with an exit")


class _Verifier:
    def __init__(self, function: Function) -> None:
        # The values that every path to the current node has defined, in order.
        self.defined: dict[Value, None] = dict.fromkeys(function.parameters)
        # For each open scope: how many were defined on entry, and which more on every way out.
        self.open: dict[Scope | Loop, tuple[int, list[set[Value]]]] = {}

    def run(self, nodes: list[Node]) -> bool:
        """Whether control can run off the end of `nodes`."""
        alive = True
        for node in nodes:
            _require(alive, "a node follows a jump", getattr(node, "stack", ()))
            if isinstance(node, Instr):
                self.instruction(node)
            elif isinstance(node, If):
                alive = self.branch(node)
            elif isinstance(node, Jump):
                self.jump(node)
                alive = False
            else:
                alive = self.construct(node)
        return alive

    def use(self, values: tuple[Value, ...], stack: Stack) -> None:
        if not all(isinstance(value, Constant) or value in self.defined for value in values):
            raise CompileError(
                "this line uses a run-time value that has escaped from the branch, loop or launch "
                "that computed it; keep it in a variable, list or attribute of the kernel",
                stack,
            )

    def define(self, values: tuple[Value, ...], stack: Stack) -> None:
        _require(not any(value in self.defined for value in values), "a second definition", stack)
        self.defined.update(dict.fromkeys(values))

    def forget(self, keep: int) -> list[Value]:
        return [self.defined.popitem()[0] for _ in range(len(self.defined) - keep)]

    def instruction(self, instr: Instr) -> None:
        self.use(instr.args + instr.witnesses, instr.stack)
        signature = instr.signature
        if instr.op in _SIGNATURES:
            valid = signature in _SIGNATURES[instr.op]
        elif isinstance(instr.detail, Access):
            valid = signature[:2] == (U64 if instr.detail.space == "global" else U32, BOOL)
        else:
            valid = instr.op in ops.ACTIONS
        if not valid:
            _require(False, f"no {instr.op} for {', '.join(map(str, signature))}", instr.stack)
        self.define(instr.results, instr.stack)

    def branch(self, node: If) -> bool:
        self.use((node.condition,), node.stack)
        _require(node.condition.dtype == BOOL, "a condition is not a bool", node.stack)
        before, survivors = len(self.defined), []
        for arm in (node.then, node.otherwise):
            alive = self.run(arm)
            added = self.forget(before)
            if alive:
                survivors.append(added)
        if len(survivors) == 1:
            self.defined.update(dict.fromkeys(survivors[0]))
        return bool(survivors)

    def assign(self, target: Scope | Loop, args: tuple[Value, ...], stack: Stack) -> None:
        self.use(args, stack)
        matching = [arg.dtype for arg in args] == [value.dtype for value in target.values]
        _require(matching, "a jump's values do not match its target's", stack)

    def jump(self, node: Jump) -> None:
        if node.target is None:
            return
        _require(node.target in self.open, "a jump from outside its target", node.stack)
        self.assign(node.target, node.args, node.stack)
        before, ways_out = self.open[node.target]
        if ways_out:
            ways_out[0] = {value for value in ways_out[0] if value in self.defined}
        else:
            newest = zip(range(len(self.defined) - before), reversed(self.defined), strict=False)
            ways_out.append({value for _, value in newest})

    def construct(self, node: Scope | Loop) -> bool:
        before = len(self.defined)
        self.open[node] = (before, [])
        if isinstance(node, Loop):
            self.assign(node, node.initial, node.stack)
            self.define(node.values, node.stack)
        _require(not self.run(node.body), "a scope or loop does not end with a jump", ())
        self.forget(before)
        ways_out = self.open.pop(node)[1]
        if isinstance(node, Loop) or not ways_out:
            return False
        self.define((*ways_out[0], *node.values), ())
        return True


def _require(holds: bool, fault: str, stack: Stack) -> None:
    if not holds:
        raise CompileError(f"malformed IR: {fault}", stack)
