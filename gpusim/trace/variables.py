"""The source's variables, read from the log of a replay.

A line's note says which of the kernel's values each variable holds, and every such value is
logged where it is computed. So a variable is the latest entry for its value in each lane.
"""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from gpusim.errors import TraceError
from gpusim.ir.types import word_count
from gpusim.trace.header import DTYPES, Form, Header
from gpusim.trace.log import NO_ROWS, Indices, Log, grouped, typed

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

    def __getitem__(self, index: Any) -> NoReturn:
        raise TraceError(f"the trace has only this description of it, and no elements: {self}")


class Fields(SimpleNamespace):
    """An object's attributes, or a dict's items."""

    def __getitem__(self, key: str | int) -> Any:
        return vars(self)[str(key)]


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

    def _in_lane(self, watch: int, lane: int) -> Indices:
        if (watch, lane) not in self._by_lane:
            self._by_lane[watch, lane] = self.log.with_lane(self._rows.get(watch, NO_ROWS), lane)
        return self._by_lane[watch, lane]

    def latest(self, watch: int, lane: int, before: int) -> int:
        """The row that last set a value in a lane, or -1."""
        if watch not in self._rows:
            return -1
        rows = self._rows[watch]
        at = int(rows.searchsorted(before)) - 1
        if at >= 0 and not int(self.log.rows["mask"][rows[at]]) >> lane & 1:
            rows = self._in_lane(watch, lane)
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

    def along(self, form: int, lane: int, befores: Indices) -> list[Any]:
        """As `value`, before each of many rows."""
        kind, text, parts, _ = self.header.forms[form]
        if kind != "value":
            return [self.value(form, lane, before) for before in befores.tolist()]
        rows, dtype = self._in_lane(parts[0], lane), DTYPES[text]
        at = rows.searchsorted(befores) - 1
        starts = self.log.rows["start"][rows[at[at >= 0]]].astype(np.int64)
        words = self.log.words[starts[:, None] + np.arange(word_count(dtype)), lane]
        found = iter(typed(words[..., None], dtype)[:, 0])
        return [next(found) if is_set else Text(UNSET) for is_set in (at >= 0).tolist()]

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
        self._number, self._scope = form, watches.header.forms[form]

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
        return Scope(self._watches, self._number, lane, self._before)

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
