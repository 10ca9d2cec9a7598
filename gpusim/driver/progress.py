"""A progress bar for launches that take a while, shown only on a terminal."""

from __future__ import annotations

import sys
import time
from typing import Any

_QUIET_SECONDS = 0.5


class Progress:
    def __init__(self, name: str, blocks: int) -> None:
        self.name, self.blocks = name, blocks
        self.shown_from = time.monotonic() + _QUIET_SECONDS
        self.bar: Any = None

    def update(self, finished_blocks: int, steps: int) -> None:
        if self.bar is None:
            if time.monotonic() < self.shown_from or not (sys.stderr and sys.stderr.isatty()):
                return
            self._start()
        self.bar.update(self.task, completed=finished_blocks, steps=steps)

    def _start(self) -> None:
        from rich import progress  # slow to import, and seldom needed
        from rich.console import Console

        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,}/{task.total:,} blocks"),
            progress.TextColumn("{task.fields[steps]:,} steps"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self.task = self.bar.add_task(self.name, total=self.blocks, steps=0)
        self.bar.start()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
