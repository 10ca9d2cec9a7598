"""What the search found, as data and as text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from gpusim.errors import printable
from gpusim.launch.run import Run
from gpusim.tools.advise.sites import Edit


@dataclass(frozen=True)
class Figures:
    """Of a whole launch."""

    bank_conflicts: int
    cycles: int
    shared_bytes: int

    @classmethod
    def of(cls, run: Run) -> Figures:
        return cls(run.counters.bank_conflicts, run.cycles or 0, run.program.shared_bytes)

    def __str__(self) -> str:
        return (
            f"{self.bank_conflicts:,} conflicts, {self.cycles:,} cycles, "
            f"{self.shared_bytes:,} shared bytes"
        )


@dataclass(frozen=True)
class TensorAdvice:
    """One conflicted tensor, or several that must change together."""

    tensor: str
    file: str
    line: int
    change: str | None  # None if nothing helps
    notes: tuple[str, ...]  # why not, and what else was simulated


@dataclass(frozen=True)
class Advice:
    """`after` is the launch with every one of `edits` made. Printing it gives the report."""

    kernel: str
    machine: str
    before: Figures
    after: Figures
    tensors: tuple[TensorAdvice, ...] = ()
    edits: tuple[Edit, ...] = ()
    notes: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _lines(self) -> Iterator[str]:
        yield f"{self.kernel} on {self.machine}: {self.before}"
        if not self.before.bank_conflicts:
            yield "There is no bank conflict to remove."
        for each in self.tensors:
            yield f"\n{each.tensor} ({each.file}:{each.line}): {each.change or 'nothing helps'}"
            yield from (f"    {note}" for note in each.notes)
        for edit in self.edits:
            yield f"\nAt {edit.file}:{edit.line}, in place of\n{edit.old}\nwrite\n{edit.new}"
        if self.edits:
            yield f"\n{'':<16}{'before':>12}{'after':>12}"
            for name, before in asdict(self.before).items():
                yield f"{name.replace('_', ' '):<16}{before:>12,}{getattr(self.after, name):>12,}"
            yield "\nSimulated again with checks on: every output is the same, bit for bit."
        yield from (textwrap.fill(note, 100, break_long_words=False) for note in self.notes)

    def __str__(self) -> str:
        return printable("\n".join(self._lines()))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
