"""The source's variables, read from the log of a replay.

A line's note says which of the kernel's values each variable holds, and every such value is
logged where it is computed. So a variable is the latest entry for its value in each lane.
"""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpusim.errors import TraceError
from gpusim.ir.types import word_count
from gpusim.trace.header import DTYPES, Form, Header
from gpusim.trace.log import Indices, Log, grouped, typed

UNSET = "unset"


class Text(str):
    """What stands for a variable that is not a number, such as a layout or a tensor."""

    tensor: str | None

    def __new__(cls, text: str, tensor: str | None = None) -> Text:
        made = super().__new__(cls, text)
        made.tensor = tensor
        return made

    def __repr__(self) -> str:
        return str(self)


class Fields(SimpleNamespace):
    """An object's attributes."""


class Watches:
    """The values of one warp."""

    def __init__(self, header: Header, log: Log, rows: Indices) -> None:
        self.header, self.log = header, log
        by_pc = grouped(log.rows["pc"][rows])
        self._rows = {
            header.notes[pc].first: rows[positions]
            for pc, positions in by_pc.items()
            if header.notes[pc].kind == "watch"
        }
        self._by_lane: dict[tuple[int, int], Indices] = {}

    def latest(self, watch: int, lane: int, before: int) -> int:
        """The row that last set a value in a lane, or -1."""
        if watch not in self._rows:
            return -1
        rows = self._rows[watch]
        at = int(rows.searchsorted(before)) - 1
        if at >= 0 and not int(self.log.rows["mask"][rows[at]]) >> lane & 1:
            if (watch, lane) not in self._by_lane:
                self._by_lane[watch, lane] = self.log.with_lane(rows, lane)
            rows = self._by_lane[watch, lane]
            at = int(rows.searchsorted(before)) - 1
        return int(rows[at]) if at >= 0 else -1

    def _build(self, form: int, number: Callable[[Form], Any]) -> Any:
        described = kind, text, parts, names = self.header.forms[form]
        if kind in ("value", "number"):
            return number(described)
        if kind in ("text", "tensor"):
            return Text(text, *names)
        items = [self._build(part, number) for part in parts]
        if kind == "object":
            return Fields(**dict(zip(names, items, strict=True)))
        return tuple(items) if kind == "tuple" else items

    def value(self, form: int, lane: int, before: int) -> Any:
        """A variable in one lane: a number, a container of them, or a `Text`."""

        def number(form: Form) -> Any:
            if form.kind == "number":
                return json.loads(form.text)
            row, dtype = self.latest(form.parts[0], lane, before), DTYPES[form.text]
            if row < 0:
                return Text(UNSET)
            start = self.log.rows["start"][row]
            words = self.log.words[start : start + word_count(dtype), lane]
            return np.frombuffer(words.tobytes(), dtype, 1)[0]

        return self._build(form, number)

    def across(self, form: int, before: int) -> Any:
        """A variable in every lane. A number is an array, masked where a lane never set it."""
        lanes = range(self.log.width)

        def number(form: Form) -> Any:
            if form.kind == "number":
                return np.full(len(lanes), json.loads(form.text))
            rows = np.array([self.latest(form.parts[0], lane, before) for lane in lanes])
            dtype, known = DTYPES[form.text], np.flatnonzero(rows >= 0)
            values = np.zeros(len(lanes), dtype)
            found = typed(self.log.lines(rows[known], 0, word_count(dtype)), dtype)
            values[known] = found[np.arange(len(known)), known]
            masked: Any = np.ma.MaskedArray
            return values if len(known) == len(lanes) else masked(values, rows < 0)

        return self._build(form, number)


class Scope(Mapping[str, Any]):
    """A function's variables in one lane, each looked up when it is asked for."""

    def __init__(self, watches: Watches, form: int, lane: int, before: int) -> None:
        self._watches, self._lane, self._before = watches, lane, before
        self._scope = watches.header.forms[form]

    def _form(self, name: str) -> int:
        if name not in self._scope.names:
            raise KeyError(name)
        return self._scope.parts[self._scope.names.index(name)]

    def __getitem__(self, name: str) -> Any:
        return self._watches.value(self._form(name), self._lane, self._before)

    def __contains__(self, name: object) -> bool:
        return name in self._scope.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._scope.names)

    def __len__(self) -> int:
        return len(self._scope.names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def in_lane(self, lane: int) -> Scope:
        other = Scope.__new__(Scope)
        vars(other).update(vars(self), _lane=lane)
        return other

    def across(self, name: str) -> Any:
        if name not in self:
            close = difflib.get_close_matches(name, list(self), n=1)
            known = f"did you mean {close[0]}?" if close else f"there are {', '.join(self)}"
            raise TraceError(
                f"there is no variable {name} here; {known if self else 'none is set'}"
            )
        return self._watches.across(self._form(name), self._before)


def show(value: Any) -> str:
    """A variable of one lane, as Python would print it."""
    if isinstance(value, Fields):
        return f"({', '.join(f'{name}={show(item)}' for name, item in vars(value).items())})"
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    return str(value)


def short(value: Any, width: int) -> str:
    """A number in few columns. One that does not fit has fewer digits."""
    text = show(value)
    if len(text) > width and isinstance(value, int | float | np.generic):
        texts = (f"{float(value):.{digits}g}" for digits in range(6, 0, -1))
        text = next((each for each in texts if len(each) <= width), text)
    return text if len(text) <= width else f"{text[: width - 1]}~"
