"""A kernel with notes, and the replay that is made of it.

A replay is the kernel as it was written, less its memory: each load gets the value that the launch
recorded. It runs on the same engine, for one block at a time, and only its notes are logged.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from gpusim.errors import Stack
from gpusim.ir.details import Access
from gpusim.ir.nodes import Constant, Function, If, Instr, Jump, Loop, Node, Parameter, Scope, Value
from gpusim.trace.header import Form, Note, is_hoisted

_UNSEEN = frozenset({"print", "fence", "sync_warp", "async_commit", "async_wait"})


def _rebuilt(nodes: list[Node], expand: Callable[[Node], list[Node]]) -> list[Node]:
    """A copy in which each node has given way to what `expand` makes of it."""
    targets: dict[Scope | Loop | None, Scope | Loop | None] = {None: None}

    def copy(node: Node) -> Node:
        if isinstance(node, Jump):
            return replace(node, target=targets[node.target])
        if isinstance(node, If):
            return replace(node, then=copy_all(node.then), otherwise=copy_all(node.otherwise))
        if isinstance(node, Instr):
            return node
        targets[node] = made = replace(node)
        made.body = copy_all(node.body)
        return made

    def copy_all(nodes: list[Node]) -> list[Node]:
        return [part for node in nodes for part in expand(copy(node))]

    return copy_all(nodes)


def _accesses(instr: Instr) -> list[tuple[str, Access]]:
    if instr.op == "copy_async":
        return list(zip(("load", "store"), instr.detail, strict=True))
    return [(instr.op, instr.detail)] if isinstance(instr.detail, Access) else []


@dataclass(eq=False)
class Noted:
    """It holds none of the launch's arrays."""

    function: Function
    stacks: list[Stack]
    forms: list[Form]
    watches: dict[Value, int]

    def without_notes(self) -> Function:
        def strip(node: Node) -> list[Node]:
            return [] if isinstance(node, Instr) and node.op == "note" else [node]

        return replace(self.function, body=_rebuilt(self.function.body, strip))

    def replay(self) -> Function:
        given = tuple(value for value in self.watches if isinstance(value, Constant | Parameter))
        body = self._watch(given) + _rebuilt(self.function.body, self._expand)
        return replace(self.function, body=body, shared_bytes=0, local_bytes=0)

    def _watch(self, values: tuple[Value, ...]) -> list[Node]:
        watched = (value for value in values if value in self.watches)
        return [Instr("note", (v,), (), (), Note("watch", self.watches[v])) for v in watched]

    def _expand(self, node: Node) -> list[Node]:
        if isinstance(node, Instr):
            return [*self._stand_ins(node), *self._watch(node.results)]
        if isinstance(node, Jump) and isinstance(node.target, Loop):
            return [Instr("note", (), (), (), Note("trip")), node]
        if isinstance(node, Loop):
            node.body[:0] = self._watch(node.values)
        return [node, *self._watch(node.values)] if isinstance(node, Scope) else [node]

    @staticmethod
    def _stand_ins(instr: Instr) -> list[Instr]:
        kinds = ["load" if is_hoisted(op, a.space) else "ordered" for op, a in _accesses(instr)]
        kinds += ["ordered"] * (instr.op == "barrier")
        if not kinds:
            return [] if instr.op in _UNSEEN else [instr]
        return [Instr("note", (), instr.results, instr.stack, Note(kind)) for kind in kinds]
