"""Getting the trace of what the user names: a saved one, or one launch of an entry or a script."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.cli import targets
from gpusim.driver import memory
from gpusim.driver.job import Job, Selection
from gpusim.errors import KernelError, LaunchError
from gpusim.ir.nodes import Function
from gpusim.launch import recording
from gpusim.launch.kernel import Launcher
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching
from gpusim.trace.files import load_trace
from gpusim.trace.log import MOST_INSTRUCTIONS
from gpusim.trace.trace import Trace

_WHOLE_GRID = 32  # blocks; of a larger grid a few are recorded, from the first to the last
_SAMPLES = 8


@dataclass(frozen=True)
class Wish:
    target: str
    script_args: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    machine: str | None = None
    launch: int | None = None  # from 1
    block: Any = None


@dataclass
class Subject:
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


class _Launch:
    """A launch with its inputs as they were, so that it can run again."""

    def __init__(self, launcher: Launcher, job: Job, *rest: Any) -> None:
        self.launcher, self.job, self.rest = launcher, job, rest
        self.inputs: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def keep_inputs(self) -> None:
        arrays = (each.array for each in self.job.arrays if each.array.flags.writeable)
        self.inputs = [(array, array.copy()) for array in arrays]

    def again(self, first: Trace, block: Any) -> Trace:
        blocks = recording.selection([block], self.job, MOST_INSTRUCTIONS)
        request = recording.Request(blocks, lambda: getattr(first.replayer, "noted", None))
        function, check, timing = self.rest
        with (
            memory.undoing([array for array, _ in self.inputs], True),
            redirect_stdout(io.StringIO()),
        ):
            for array, values in self.inputs:
                array[...] = values
            try:
                run = self.launcher.simulate(self.job, function, check, timing, request)
            except KernelError as error:
                run = error.run
        assert run.trace is not None
        return run.trace


class _Catcher:
    """Keeps the launch that was asked for; or else the first that fails, or else the first."""

    def __init__(self, wish: Wish) -> None:
        self.wish, self.count, self.failed = wish, 0, False
        self.kept: tuple[int, _Launch, Trace] | None = None

    @property
    def is_wanted(self) -> bool:
        return self.count == (self.wish.launch or 1)

    def on_launch(self, launcher: Launcher, job: Job, function: Function, *options: bool) -> None:
        self.count += 1
        self.launch = _Launch(launcher, job, function, *options)
        if self.is_wanted:
            self.launch.keep_inputs()

    def record(self, job: Job) -> Selection | None:
        return sample(job) if self.is_wanted else None

    def on_run(self, run: Run) -> None:
        if self.is_wanted and run.trace is not None:
            self.kept = (self.count, self.launch, run.trace)

    def on_fault(self, error: KernelError) -> None:
        if self.is_wanted or not (self.wish.launch or self.failed):
            self.launch.keep_inputs()
            self.kept, self.failed = (self.count, self.launch, error.run.trace), True


def is_saved(target: str) -> bool:
    path = Path(target)
    return path.suffix != ".py" and (path.name != target or bool(path.suffix) or path.is_file())


def load(wish: Wish) -> Subject:
    if is_saved(wish.target):
        if wish.settings or wish.script_args or wish.machine or wish.launch:
            raise LaunchError(f"{wish.target} is taken for a saved trace, which has no settings")
        return Subject(load_trace(wish.target))
    catcher = _Catcher(wish)
    watcher = Watcher(catcher.on_run, None, catcher.on_launch, catcher.record, catcher.on_fault)
    with watching(watcher), suppress(KernelError):
        targets.run(wish.target, wish.script_args, wish.settings, wish.machine, lambda run: None)
    if catcher.kept is None:
        made = f"{catcher.count} launch{'es' * (catcher.count != 1)}"
        raise LaunchError(f"{wish.target} made {made}, so there is no launch {wish.launch or 1}")
    number, launch, first = catcher.kept
    if catcher.count > 1 and not wish.launch:
        print(f"gpusim: this is launch {number} of {catcher.count}; see --launch", file=sys.stderr)
    subject = Subject(first, lambda block: launch.again(first, block))
    faults, block = first.header.faults, wish.block
    if block is None and first.header.full:
        # One block has more room alone. An endless one has no end to reach.
        is_endless = any(fault.is_endless for fault in faults)
        block = None if is_endless else faults[0].block if faults else 0
    if block is not None:
        subject.trace = launch.again(first, block)
    return subject
