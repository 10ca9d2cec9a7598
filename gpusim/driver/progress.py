"""A progress bar for launches that take a while, shown only on a terminal."""

from __future__ import annotations

import sys
import time
from typing import Any

_QUIET_SECONDS = 0.5


class Progress:
    is_wanted = True  # but not in a process that shares its terminal with others

    def __init__(self, name: str, total: int, units: tuple[str, str] = ("blocks", "steps")) -> None:
        self.name, self.total, self.units = name, total, units
        self.shown_from = time.monotonic() + _QUIET_SECONDS
        self.bar: Any = None

    def update(self, finished: int, steps: int) -> None:
        if self.bar is None:
            is_due = self.is_wanted and time.monotonic() >= self.shown_from
            if not (is_due and sys.stderr and sys.stderr.isatty()):
                return
            self._start()
        self.bar.update(self.task, completed=finished, steps=steps)

    def _start(self) -> None:
        from rich import progress  # slow to import, and seldom needed
        from rich.console import Console

        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,}/{task.total:,} " + self.units[0]),
            progress.TextColumn("{task.fields[steps]:,} " + self.units[1]),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self.task = self.bar.add_task(self.name, total=self.total, steps=0)
        self.bar.start()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
