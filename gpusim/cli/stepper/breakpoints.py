"""Breaking on a line, on a condition, or on an element of memory."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpusim.cli.stepper.cursor import Cursor, Timeline
from gpusim.cli.stepper.expressions import Expression, Names, UnknownNameError, UnknownValueError
from gpusim.cli.subjects import position
from gpusim.errors import Frame, TraceError
from gpusim.trace.header import linear
from gpusim.trace.log import Indices
from gpusim.trace.steps import Step

Threads = Callable[[Any, Any], Timeline]
_OWNER = re.compile(r"(?:,\s*|\s+)(block|thread)\s+(\d+(?:,\d+)*|\([\d, ]+\))")


@dataclass(eq=False)
class Breakpoint:
    text: str
    place: tuple[str, int] | None = None  # with neither this nor an element: any of the user's
    condition: Expression | None = None
    element: tuple[str, Any] | None = None
    on_reads: bool = False
    temporary: bool = False
    owner: dict[str, Any] = field(default_factory=dict)  # its block and thread, if not any

    def _lines(self, cursor: Cursor) -> Indices:
        header, stops = cursor.trace.header, cursor.history.stops

        def fits(frame: Frame) -> bool:
            return frame[:2] == self.place if self.place else frame.file not in header.libraries

        fitting = np.array([fits(stack[-1]) for stack in header.stacks])[stops.stacks]
        return cursor.timeline.lines.compress(fitting & ~(stops.ends & bool(self.place)))

    def _holds(self, cursor: Cursor) -> bool | None:
        """None where a variable that it needs does not exist, or an element has no value."""
        if self.condition is None:
            return True
        try:
            return bool(self.condition.value(Names(cursor)))
        except UnknownValueError:
            return None
        except UnknownNameError:
            if self.place:
                raise
            return None
        except ValueError as error:
            raise TraceError(f"the condition of {self.text} is not one truth: {error}") from None

    def find(self, cursor: Cursor, direction: int, threads: Threads) -> Cursor | None:
        """The nearest place where it applies. A bare condition applies where it becomes true."""
        if self.element:
            return self._find_access(cursor, direction, threads)
        history = cursor.history
        timeline = threads(
            self.owner.get("block", history.block), self.owner.get("thread", history.thread)
        )
        if timeline.history.thread != history.thread or timeline.history.block != history.block:
            cursor = Cursor(timeline, -1 if direction > 0 else len(timeline.is_line))
        was_true = not self.place and cursor.history is history and self._holds(cursor)
        events = cursor.beyond(self._lines(cursor), direction)
        if self.condition is None:
            return cursor.at(events[0]) if len(events) else None
        for event, quick in zip(events, self.condition.quick_truths(cursor, events), strict=True):
            if isinstance(quick, NameError) and not self.place:
                continue
            holds = quick if isinstance(quick, bool) else self._holds(cursor.at(event))
            if holds and not was_true:
                return cursor.at(event)
            was_true = was_true if holds is None else holds
        return None

    def _find_access(self, cursor: Cursor, direction: int, threads: Threads) -> Cursor | None:
        assert self.element
        trace, (name, index) = cursor.trace, self.element
        block = cursor.history.block if trace.buffer(name).space == "shared" else None
        now = cursor.row - 0.5 * cursor.at_line
        touches = dict(trace.touching(name, index, block, stores=not self.on_reads))
        for row in sorted(touches)[::direction]:
            if (row - now) * direction > 0:
                access = Step(trace, row).of_lane(touches[row])
                return Cursor(threads(access.block, access.thread), 0).at_row(row)
        return None


def _line(where: str, cursor: Cursor, current: Frame) -> tuple[str, int]:
    """`12`, `file.py:12` or a function. A line with no code stands for the next that has some."""
    header = cursor.trace.header
    frames = {frame for stack in header.stacks for frame in stack}
    starts = {header.stacks[note.first][-1] for note in header.notes if note.kind == "line"}
    starts = starts or frames
    name, _, number = where.rpartition(":")
    if not number.isdecimal():
        found = [frame for frame in starts if frame.function == where]
        if not found:
            raise TraceError(f"this kernel runs no function {where}; give a line, or file:line")
        return min(found)[:2]
    files = {f.file for f in frames if Path(f.file).match(name)} if name else {current.file}
    # The rest of a statement of several lines stands for its first.
    functions = {f.function for f in frames if f.file in files and f.line == int(number)}
    earlier = [
        f for f in starts if f.file in files and f.function in functions and f.line <= int(number)
    ]
    later = [f for f in starts if f.file in files and f.line >= int(number)]
    if not earlier and not later:
        raise TraceError(f"this kernel has no code at or after line {where}")
    return (max(earlier) if earlier else min(later))[:2]


def on_element(text: str, cursor: Cursor, up: int, on_reads: bool = False) -> Breakpoint:
    """`tile[3, 4]`. The index is evaluated now."""
    node = Expression(text).node
    if not isinstance(node, ast.Subscript) or not isinstance(node.value, ast.Name):
        raise TraceError(f"name an element, as in tile[3, 4], not {text!r}")
    names = Names(cursor, up)
    name = getattr(names.variables.get(node.value.id), "tensor", None) or node.value.id
    index = Expression(ast.unparse(node.slice)).value(names)
    buffer = cursor.trace.buffer(name)
    cursor.trace.touching(name, index, cursor.history.block)  # which refuses what it cannot watch
    address = buffer.address_of(index)
    label = f"{'any access to' if on_reads else 'a write of'} {buffer.label(address)}"
    return Breakpoint(label, element=(name, index), on_reads=on_reads)


def on_line(text: str, cursor: Cursor, up: int) -> Breakpoint:
    """`12`, `12 block 1 thread 37`, `12, i > 3`, `12 if i > 3`, `if i > 3`, or an element."""
    if re.fullmatch(r"\w+\[.*\]", text):
        return on_element(text, cursor, up)
    owner = {name: position(value) for name, value in _OWNER.findall(text)}
    label = "".join(f" {name} {value}" for name, value in owner.items())
    where, *rest = re.split(r"\s*,\s*|(?:^|\s+)if\s+", _OWNER.sub("", text).strip(), maxsplit=1)
    condition = Expression(rest[0]) if rest else None
    if condition:
        owner, label = _named_threads(condition.node) | owner, f"{label} if {rest[0]}"
    extents = {"block": cursor.trace.header.grid, "thread": cursor.trace.header.block}
    owner = {name: linear(value, extents[name], name) for name, value in owner.items()}
    if not where and condition:
        return Breakpoint(f"any line{label}", None, condition, owner=owner)
    file, line = _line(where, cursor, cursor.frame(up))
    return Breakpoint(f"{Path(file).name}:{line}{label}", (file, line), condition, owner=owner)


def _named_threads(node: ast.expr) -> dict[str, Any]:
    """The block and thread that a condition such as `block == 1 and thread == 37` insists on."""
    terms = node.values if isinstance(node, ast.BoolOp) and type(node.op) is ast.And else [node]
    matches = (re.fullmatch(r"(block|thread) == (\d+)", ast.unparse(term)) for term in terms)
    return {match[1]: int(match[2]) for match in matches if match}
