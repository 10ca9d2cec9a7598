"""Tracing a kernel once more, with a note before each line, for the stepper.

The user's device code is rewritten to announce its statements. Any other function gets a note at
each line that emits an instruction. The notes never reach the program that is counted and timed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import FrameType
from typing import Any

from gpusim.errors import Stack, is_library
from gpusim.ir.nodes import Instr, Node, Value
from gpusim.lang.forms import Forms
from gpusim.lang.stacks import RUNTIME
from gpusim.lang.tracer import Tracer, current
from gpusim.trace.header import Note


def _announces_itself(frame: FrameType) -> bool:
    code = frame.f_code
    is_rewritten = RUNTIME in code.co_freevars and not code.co_name.startswith("<")
    return is_rewritten and not is_library(code.co_filename)


class NotingTracer(Tracer):
    noting = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.forms = Forms()
        self.noted: dict[Stack, int] = {}  # numbers the stacks
        self._last: Stack = ()
        self._last_nodes: list[Node] | None = None

    def emit(
        self,
        op: str,
        args: tuple[Value, ...] = (),
        results: tuple[Value, ...] = (),
        detail: Any = None,
        witnesses: tuple[Value, ...] = (),
    ) -> None:
        moved = self.stack() != self._last or self.nodes is not self._last_nodes
        if moved and self.nodes is not self.prologue:
            self.note()
        super().emit(op, args, results, detail, witnesses)

    def note(self, announced: str = "") -> None:
        """Note each call that has come to another line."""
        stack, frames = self.stack(), self.stacks.functions()
        same = 0
        while same < min(len(stack), len(self._last)) and stack[same] == self._last[same]:
            same += 1
        if announced or self.nodes is not self._last_nodes:
            same = min(same, len(stack) - 1)
        self._last, self._last_nodes = stack, self.nodes
        for depth, frame in enumerate(frames[same:], same + 1):
            kind = (depth == len(stack) and announced) or "line" * (not _announces_itself(frame))
            if kind:
                number = self.noted.setdefault(stack[:depth], len(self.noted))
                note = Note(kind, number, self.forms.of_scope(frame.f_locals))
                self.nodes.append(Instr("note", (), (), stack[:depth], note))


def announce(kind: str) -> None:
    """The hook. Only the kernel's own end is noted."""
    tracer = current()
    if isinstance(tracer, NotingTracer) and (kind == "line" or len(tracer.stack()) == 1):
        tracer.note(kind)


def _announcement(kind: str, line: int) -> ast.stmt:
    statement = ast.parse(f"{RUNTIME}.announce({kind!r})").body[0]
    return ast.increment_lineno(statement, line - 1)


def _does_nothing(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Nonlocal)


def _announced(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    line = 0
    for statement in block:
        if statement.lineno != line and not _does_nothing(statement):
            line = statement.lineno
            yield _announcement("line", line)
        yield statement


def add_announcements(definition: Any) -> None:
    """Before each line's statements, after each trip of a loop, and at the end."""
    for node in list(ast.walk(definition)):
        for name in ("body", "orelse"):
            if isinstance(block := getattr(node, name, None), list):
                block[:] = list(_announced(block))
        if isinstance(node, ast.For | ast.While):
            node.body.append(_announcement("line", node.lineno))
    if isinstance(definition, ast.FunctionDef):
        definition.body.append(_announcement("end", definition.end_lineno or definition.lineno))
