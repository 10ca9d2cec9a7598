"""Evaluating what the user types, in one thread at one place."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpusim.cli.stepper.cursor import Cursor
from gpusim.driver.job import coordinates
from gpusim.errors import TraceError
from gpusim.ir.nodes import Dim3
from gpusim.lang.forms import MOST_ITEMS
from gpusim.trace.header import Buffer
from gpusim.trace.history import History
from gpusim.trace.log import Indices
from gpusim.trace.steps import Step
from gpusim.trace.variables import UNSET, Text, show

_MODULES = {"np": np, "math": math}
_MOST_ELEMENTS = 4096  # of a slice of a global tensor
_BATCH = 4096  # lines whose variables are looked up at once


class UnknownNameError(TraceError):
    pass


class UnknownValueError(TraceError):
    """The expression needs an element that has no value yet."""


class Elements:
    """A tensor in global memory, as far as the recorded blocks have seen it."""

    def __init__(self, cursor: Cursor, buffer: Buffer) -> None:
        self._cursor, self._buffer = cursor, buffer
        self.shape, self.size, self.dtype = buffer.shape, math.prod(buffer.shape), buffer.dtype

    def _element(self, index: Any) -> Any:
        """None if it is not known."""
        trace, now, buffer = self._cursor.trace, self._cursor.row, self._buffer
        touches = trace.touching(buffer.name, index, stores=False)
        earlier = [touch for touch in touches if touch[0] < now]
        for row, lane in earlier[-1:] or touches[:1]:
            step = Step(trace, row)
            if step.access and (row < now or not step.instruction.stores):
                return step.access.value_at(lane, buffer, buffer.address_of(index))
        return None

    def _slice(self, index: Any) -> Any:
        """Masked where it is not known."""
        everywhere = np.broadcast_arrays(*np.indices(self.shape, sparse=True))
        axes = [axis[index] for axis in everywhere]
        if axes[0].size > _MOST_ELEMENTS:
            raise TraceError(f"a slice shows {_MOST_ELEMENTS:,} elements, not {axes[0].size:,}")
        values = np.ma.array(np.zeros(axes[0].shape, self.dtype), mask=True)
        for at in np.ndindex(values.shape):
            if (value := self._element(tuple(axis[at] for axis in axes))) is not None:
                values[at] = value
        return values

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) < len(self.shape) or any(isinstance(part, slice) for part in parts):
            return self._slice(index)
        if (value := self._element(index)) is None:
            raise UnknownValueError("not yet read or written by a recorded block")
        return value

    def __repr__(self) -> str:
        return f"<global {self.dtype} {self.shape}>"


def _axes(values: Dim3) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip("xyz", values, strict=True)))


def _identities(history: History, lane: int) -> dict[str, Any]:
    """Where a lane of the thread's warp is, in our words and in CUDA's."""
    header, thread = history.trace.header, history.thread - history.lane + lane
    gs = SimpleNamespace(
        thread_idx=_axes(coordinates(thread, header.block)),
        block_idx=_axes(coordinates(history.block, header.grid)),
        block_dim=_axes(header.block),
        grid_dim=_axes(header.grid),
        lane_id=lambda: lane,
        warp_id=lambda: history.warp,
        warp_size=lambda: history.trace.warp_size,
    )
    ours = {"block": history.block, "thread": thread, "warp": history.warp, "lane": lane, "gs": gs}
    indices = {"threadIdx": gs.thread_idx, "blockIdx": gs.block_idx}
    return ours | indices | {"blockDim": gs.block_dim, "gridDim": gs.grid_dim}


def _as_lists(values: Any) -> Any:
    if values is np.ma.masked:
        return Text(UNSET)
    return list(map(_as_lists, values)) if isinstance(values, np.ndarray) else values


class Names(Mapping[str, Any]):
    """A call's variables, then the tensors, then the thread's identities."""

    def __init__(self, cursor: Cursor, up: int = 0, lane: int | None = None) -> None:
        self.cursor, history = cursor, cursor.history
        self.lane = history.lane if lane is None else lane
        scope = cursor.stop.scope(len(cursor.stack) - up) if cursor.stop else None
        self.variables: Mapping[str, Any] = {} if scope is None else scope.in_lane(self.lane)

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __getitem__(self, name: str) -> Any:
        if name in self.variables:
            value = self.variables[name]
            found = self._tensor(value.tensor) if isinstance(value, Text) else None
            return value if found is None else found
        found = self._tensor(name)
        return _identities(self.cursor.history, self.lane)[name] if found is None else found

    def among(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := self.get(name)) is not None}

    def _tensor(self, name: str | None) -> Any:
        cursor, trace = self.cursor, self.cursor.trace
        names = {each.name: each for each in trace.header.buffers}
        buffer = names.get(name or "")
        if buffer and buffer.space == "shared":
            return trace.shared_memory(cursor.history.block).tensor(buffer, cursor.row)
        if buffer and buffer.space == "local":
            is_ambiguous = f"{name}#2" in names  # several calls each made one
            return None if is_ambiguous else self._local_tensor(buffer)
        return buffer and Elements(cursor, buffer)

    def _local_tensor(self, buffer: Buffer) -> Any:
        history, trace = self.cursor.history, self.cursor.trace
        thread = history.thread - history.lane + self.lane
        if thread >= trace.header.threads:
            return np.ma.array(np.zeros(buffer.shape, buffer.dtype), mask=True)
        return trace.local_tensor(buffer.name, history.block, thread, self.cursor.row)

    def listed(self) -> dict[str, Any]:
        """The variables, with a small register tensor that lives in memory as any other."""
        buffers = self.cursor.trace.header.buffers
        small = {b.name for b in buffers if b.space == "local" and b.layout.size <= MOST_ITEMS}
        return {
            name: _as_lists(self[name]) if getattr(value, "tensor", None) in small else value
            for name, value in self.variables.items()
        }


class Expression:
    """As in pdb, it is the user's own Python."""

    def __init__(self, source: str) -> None:
        try:
            tree = ast.parse(source.strip(), mode="eval")
            self._code = compile(tree, "<expression>", "eval")
        except (SyntaxError, ValueError) as error:
            raise TraceError(f"{source!r} is not a Python expression: {error.args[0]}") from None
        self.node = tree.body
        self._names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}

    def value(self, names: Names) -> Any:
        try:
            # As globals, since a comprehension would not see locals.
            value = eval(self._code, _MODULES | names.among(self._names))
        except NameError as error:
            known = f"; there are {', '.join(names)}" if names else ""
            raise UnknownNameError(f"there is no variable {error.name} here{known}") from None
        except TraceError:
            raise
        except Exception as error:
            raise TraceError(f"{type(error).__name__}: {error}") from None
        if value is np.ma.masked:
            raise UnknownValueError("not yet written")
        return value

    def shown(self, names: Names) -> str:
        try:
            return show(self.value(names))
        except UnknownValueError as unknown:
            return str(unknown)

    def quick_truths(self, cursor: Cursor, events: Indices) -> Iterator[bool | Exception | None]:
        """At each of these lines of a thread: its truth, or what it raises. None needs memory."""
        history, lines = cursor.history, cursor.timeline.lines
        if not self._names.isdisjoint(each.name for each in cursor.trace.header.buffers):
            yield from [None] * len(events)
            return
        known = _MODULES | _identities(history, history.lane)
        fixed = {name: known[name] for name in self._names & known.keys()}
        for start in range(0, len(events), _BATCH):
            stops = lines.searchsorted(events[start : start + _BATCH])
            for variables in history.variables_at(stops, self._names):
                is_plain = Text not in map(type, variables.values())
                try:
                    yield bool(eval(self._code, fixed | variables)) if is_plain else None
                except Exception as error:
                    yield error
