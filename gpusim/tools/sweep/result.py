"""The rows of a sweep, ranked: as a table, CSV and JSON."""

from __future__ import annotations

import csv
import difflib
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gpusim.errors import LaunchError, printable
from gpusim.tools.sweep.trial import FIGURES, OK, Figures
from gpusim.trace.archive import writing

JSON_VERSION = 1

_SHOWN = ("microseconds", "cycles", "bank_conflicts", "excess_sectors", "shared_bytes", "occupancy")
_OWN_COLUMNS = ("rank", "machine", "status", "reason", *FIGURES)
_FORMULA_STARTS = ("=", "+", "-", "@")


def require_figure(name: str) -> None:
    if name not in FIGURES:
        close = difflib.get_close_matches(str(name), FIGURES, n=3) or _SHOWN
        raise LaunchError(f"there is no figure {name!r} to rank by; try {', '.join(close)}")


def plain(value: Any) -> Any:
    """A parameter's value as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int | str | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return getattr(value, "__name__", None) or str(value)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula is marked as text."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def figure_text(name: str, value: float | None) -> str:
    form = {"microseconds": ",.2f", "occupancy": ".0%"}.get(name, ",")
    return "" if value is None else format(value, form)


@dataclass(frozen=True)
class Row:
    """One configuration. Its `figures` are empty unless its `status` is "ok"."""

    parameters: Mapping[str, Any]
    machine: str
    status: str  # "ok", "refused", "fault", "error" or "crashed"
    reason: str
    figures: Figures

    @property
    def ok(self) -> bool:
        return self.status == OK

    @property
    def cycles(self) -> float | None:
        return self.figures.get("cycles")


class Sweep:
    """Rows, best first; ties keep the order of the grid. Printing it gives the table."""

    def __init__(self, name: str, rows: Iterable[Row], by: str) -> None:
        require_figure(by)
        self.name, self.by, self.in_order = name, by, list(rows)
        sign = -1 if by == "occupancy" else 1

        def key(row: Row) -> tuple[bool, float]:
            value = row.figures.get(by)
            return not row.ok, math.inf if value is None else sign * value

        self.rows = sorted(self.in_order, key=key)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def ranked(self, by: str) -> Sweep:
        return Sweep(self.name, self.in_order, by)

    @property
    def best(self) -> Row:
        first = self.rows[0]
        if not first.ok:
            raise LaunchError(f"no configuration of {self.name} ran; the first: {first.reason}")
        if first.figures[self.by] is None:
            raise LaunchError(f"no launch was timed, so none has {self.by}; rank by a counter")
        return first

    def _ranks(self) -> Iterator[tuple[int | None, Row]]:
        return ((rank if row.ok else None, row) for rank, row in enumerate(self.rows, 1))

    def as_dict(self) -> dict[str, Any]:
        rows = [
            {
                "rank": rank,
                **vars(row),
                "parameters": {k: plain(v) for k, v in row.parameters.items()},
            }
            for rank, row in self._ranks()
        ]
        return {"format": JSON_VERSION, "name": self.name, "ranked_by": self.by, "rows": rows}

    def to_json(self) -> str:
        return json.dumps(self.as_dict(), indent=2) + "\n"

    def _parameter_columns(self) -> list[str]:
        return [f"{n} (parameter)" if n in _OWN_COLUMNS else n for n in self.rows[0].parameters]

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_inert, ["rank", *self._parameter_columns(), *_OWN_COLUMNS[1:]]))
        for rank, row in self._ranks():
            values = map(plain, row.parameters.values())
            cells = [rank, *values, row.machine, row.status, row.reason]
            writer.writerow(map(_inert, [*cells, *map(row.figures.get, FIGURES)]))
        return text.getvalue()

    def save(self, path: str | PathLike[str]) -> None:
        """As CSV or JSON, by the file's suffix."""
        write = {".csv": self.to_csv, ".json": self.to_json}.get(Path(path).suffix.lower())
        if write is None:
            raise LaunchError(f"a sweep is saved as .csv or .json, and {path} is neither")
        with writing(path) as file:
            file.write(write().encode())

    def __str__(self) -> str:
        figures = list(dict.fromkeys((self.by, *_SHOWN)))
        table: list[list[Any]] = [["rank", *self._parameter_columns(), "machine", *figures]]
        for rank, row in self._ranks():
            names = [rank or "", *map(plain, row.parameters.values()), row.machine]
            numbers = [figure_text(name, row.figures.get(name)) for name in figures]
            table.append([*names, *numbers])
        cells = [[printable(" ".join(str(cell).split())) for cell in line] for line in table]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.rjust, line, widths)).rstrip() for line in cells]
        for number, row in enumerate(self.rows, 1):
            if not row.ok:
                lines[number] += printable(f"  {row.status}: {row.reason}".splitlines()[0])
        return "\n".join(lines)

    def __repr__(self) -> str:
        ran = sum(row.ok for row in self.rows)
        return f"<Sweep of {self.name}: {ran:,} of {len(self):,} configurations ran>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
