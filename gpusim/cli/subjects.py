"""Getting the trace of what the user names: a saved one, or one launch of an entry or a script."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.cli.output import remark
from gpusim.cli.targets import Target
from gpusim.driver.job import Job, Selection
from gpusim.errors import KernelError, LaunchError
from gpusim.ir.nodes import Function
from gpusim.launch import recording
from gpusim.launch.kernel import Launcher
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching
from gpusim.tools.kept_launch import KeptLaunch
from gpusim.trace.files import load_trace
from gpusim.trace.log import MOST_INSTRUCTIONS
from gpusim.trace.trace import Trace

_WHOLE_GRID = 32  # blocks; of a larger grid a few are recorded, from the first to the last
_SAMPLES = 8


@dataclass
class Subject:
    """What the stepper or a plot looks at."""

    trace: Trace
    record: Callable[[Any], Trace] | None = None  # runs the launch again, for another block


def position(text: str) -> int | tuple[int, ...]:
    """A block, thread or element as the user types it: `5`, `1,2` or `(1, 2)`."""
    try:
        parts = tuple(map(int, text.strip("()[] ").replace(",", " ").split()))
    except ValueError:
        parts = ()
    if not parts:
        raise LaunchError(f"write a position as 5 or as 1,2, not as {text!r}")
    return parts[0] if len(parts) == 1 else parts


def sample(job: Job) -> Selection | None:
    count = job.blocks if job.blocks <= _WHOLE_GRID else _SAMPLES
    blocks = np.linspace(0, job.blocks - 1, count).astype(np.int64)
    return recording.selection(blocks, job, MOST_INSTRUCTIONS)


class _Catcher:
    """Keeps the launch that was asked for; or else the first that fails, or else the first."""

    def __init__(self, target: Target) -> None:
        self.target, self.count, self.failed = target, 0, False
        self.kept: tuple[int, KeptLaunch, Trace] | None = None

    @property
    def is_wanted(self) -> bool:
        return self.count == (self.target.launch or 1)

    def on_launch(self, launcher: Launcher, job: Job, function: Function, *options: bool) -> None:
        self.count += 1
        self.launch = KeptLaunch(launcher, job, function, *options)
        if self.is_wanted:
            self.launch.keep_inputs()

    def record(self, job: Job) -> Selection | None:
        return sample(job) if self.is_wanted else None

    def on_run(self, run: Run) -> None:
        if self.is_wanted and run.trace is not None:
            self.kept = (self.count, self.launch, run.trace)

    def on_fault(self, error: KernelError) -> None:
        if self.is_wanted or not (self.target.launch or self.failed):
            self.launch.keep_inputs()
            self.kept, self.failed = (self.count, self.launch, error.run.trace), True


def load(target: Target) -> Subject:
    if target.is_saved_trace:
        if target.settings or target.script_args or target.machine or target.launch:
            raise LaunchError(f"{target.name} is taken for a saved trace, which has no settings")
        return Subject(load_trace(target.name))
    catcher = _Catcher(target)
    watcher = Watcher(catcher.on_run, None, catcher.on_launch, catcher.record, catcher.on_fault)
    with watching(watcher), suppress(KernelError):
        target.run()
    if catcher.kept is None:
        raise target.missing_launch(catcher.count)
    number, launch, first = catcher.kept
    if catcher.count > 1 and not target.launch:
        remark(f"gpusim: this is launch {number} of {catcher.count}; see --launch")
    subject = Subject(first, lambda block: launch.again(first, block))
    faults, block = first.header.faults, target.block
    if block is None and first.header.full:
        # One block has more room alone. An endless one has no end to reach.
        is_endless = any(fault.is_endless for fault in faults)
        block = None if is_endless else faults[0].block if faults else 0
    if block is not None:
        subject.trace = launch.again(first, block)
    return subject
