"""Evaluating what the user types, in one thread at one place."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np

from gpusim.cli.stepper.cursor import Cursor
from gpusim.driver.job import Dim3, coordinates
from gpusim.errors import TraceError
from gpusim.trace.header import Buffer
from gpusim.trace.steps import Step
from gpusim.trace.variables import Text

_GLOBALS = {"np": np, "math": math}


class Elements:
    """A tensor in global memory, as far as the recorded blocks have seen it."""

    def __init__(self, cursor: Cursor, buffer: Buffer) -> None:
        self._cursor, self._buffer = cursor, buffer
        self.shape, self.size, self.dtype = buffer.shape, math.prod(buffer.shape), buffer.dtype

    def __getitem__(self, index: Any) -> Any:
        trace, now, buffer = self._cursor.trace, self._cursor.row, self._buffer
        touches = trace.touching(buffer.name, index, stores=False)
        earlier = [touch for touch in touches if touch[0] < now]
        for row, lane in earlier[-1:] or touches[:1]:
            step = Step(trace, row)
            if step.access and (row < now or not step.instruction.stores):
                return step.access.value_at(lane, buffer, buffer.address_of(index))
        return Text("not yet read or written by a recorded block")

    def __repr__(self) -> str:
        return f"<global {self.dtype} {self.shape}>"


def _axes(values: Dim3) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip("xyz", values, strict=True)))


class Names(Mapping[str, Any]):
    """A call's variables, then the tensors, then `block`, `thread`, `warp`, `lane` and `gs`."""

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
        return self._identities()[name] if found is None else found

    def _tensor(self, name: str | None) -> Any:
        cursor, trace = self.cursor, self.cursor.trace
        buffer = next((each for each in trace.header.buffers if each.name == name), None)
        if buffer and buffer.space == "shared":
            return trace.shared_memory(cursor.history.block).tensor(buffer, cursor.row)
        return buffer and Elements(cursor, buffer)

    def _identities(self) -> dict[str, Any]:
        history, header = self.cursor.history, self.cursor.trace.header
        thread = history.thread - history.lane + self.lane
        gs = SimpleNamespace(
            thread_idx=_axes(coordinates(thread, header.block)),
            block_idx=_axes(coordinates(history.block, header.grid)),
            block_dim=_axes(header.block),
            grid_dim=_axes(header.grid),
            lane_id=lambda: self.lane,
            warp_id=lambda: history.warp,
            warp_size=lambda: history.trace.warp_size,
        )
        where = {"block": history.block, "thread": thread, "warp": history.warp, "lane": self.lane}
        return where | {"gs": gs}


def parse(source: str) -> CodeType:
    try:
        return compile(source.strip(), "<expression>", "eval")
    except (SyntaxError, ValueError) as error:
        raise TraceError(f"{source!r} is not a Python expression: {error.args[0]}") from None


class UnknownNameError(TraceError):
    pass


def evaluate(code: CodeType, names: Names) -> Any:
    """As in pdb, the expression is the user's own Python."""
    try:
        with np.errstate(all="ignore"):
            value = eval(code, dict(_GLOBALS), names)
    except NameError as error:
        known = f"; there are {', '.join(names)}" if names else ""
        raise UnknownNameError(f"there is no variable {error.name} here{known}") from None
    except TraceError:
        raise
    except Exception as error:
        raise TraceError(f"{type(error).__name__}: {error}") from None
    return Text("not yet written") if value is np.ma.masked else value
