"""`kernel[grid, block](...)`, for a kernel from any front end."""

from __future__ import annotations

import functools
import gc
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NoReturn

import numpy as np

from gpusim.driver.job import BlockTensor, GlobalArray, Job
from gpusim.errors import CompileError, Finding, KernelError, LaunchError
from gpusim.ir.nodes import Dim3, Function
from gpusim.ir.verify import verify
from gpusim.lang.tracer import ACTIVE
from gpusim.launch import arguments, recording
from gpusim.launch.recording import Request
from gpusim.launch.run import Run
from gpusim.launch.watchers import MachineSpec, machine_for, watchers
from gpusim.lower.graph import from_structured
from gpusim.lower.pipeline import lower
from gpusim.lower.program import Program
from gpusim.machines import Machine
from gpusim.trace.noted import Noted

MAX_STEPS = 1 << 28
"""The warp instructions that one block may run, by default, before its loop is called endless."""


def lowered(function: Function) -> Program:
    verify(function)
    program = lower(from_structured(function), function.shared_bytes, function.local_bytes)
    program.registers = min(program.registers, function.most_registers or program.registers)
    return program


@contextmanager
def _not_collecting() -> Iterator[None]:
    """Compiling makes many objects that all live on, and searching them would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Invocation:
    """What a launch gives its kernel. The grid and the block have been checked."""

    args: tuple[Any, ...]
    keywords: dict[str, Any]
    machine: Machine
    grid: Dim3
    block: Dim3
    max_steps: int

    def job(
        self,
        name: str,
        program: Program,
        bits: list[int],
        arrays: list[GlobalArray],
        tensors: tuple[BlockTensor, ...],
    ) -> Job:
        geometry = (self.machine, self.grid, self.block)
        return Job(name, program, *geometry, bits, arrays, self.max_steps, tensors)


class Kernel(ABC):
    """A function that every thread of a grid runs. Launch it with `kernel[grid, block](...)`."""

    name: str
    file: str  # of its source
    signature: inspect.Signature
    runs_on_card = True
    wording: ClassVar[Mapping[str, str]] = {}  # its language's words for those in a finding

    @abstractmethod
    def prepare(self, call: Invocation) -> tuple[Job, Function]:
        """Compile it for these arguments, unless that has been done before."""

    def notes(
        self, args: tuple[Any, ...], keywords: dict[str, Any], job: Job, function: Function
    ) -> Noted | None:
        """Its lines and variables, for a trace."""
        return None

    def finished(self) -> None:
        """Called after a launch that had no finding."""
        return

    def reworded(self, finding: Finding) -> Finding:
        for ours, theirs in self.wording.items():
            finding = replace(finding, message=finding.message.replace(ours, theirs))
        return finding

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        if ACTIVE.get():
            raise CompileError(f"{self.name} is a kernel; to call it from another, use @gs.device")
        raise LaunchError(f"a launch needs a grid and a block: {self.name}[grid, block](...)")

    def __getitem__(self, shape: tuple[Any, ...]) -> Launcher:
        if ACTIVE.get():
            raise CompileError(
                f"a kernel cannot launch {self.name}; make it @gs.device and call it"
            )
        if not isinstance(shape, tuple) or len(shape) != 2:
            raise LaunchError(f"write {self.name}[grid, block](...), not {self.name}[{shape!r}]")
        return Launcher(self, shape[0], shape[1])


@dataclass(frozen=True)
class Launcher:
    """A kernel with its grid and block."""

    kernel: Kernel
    grid: Any
    block: Any
    keywords: Mapping[str, Any] = field(default_factory=dict)  # that come with them

    def __call__(
        self,
        /,
        *args: Any,
        machine: MachineSpec | None = None,
        check: bool = True,
        timing: bool = True,
        record: Any = None,
        backend: str = "sim",
        max_steps: int = MAX_STEPS,
        **keywords: Any,
    ) -> Run:
        """Run the kernel, changing the arrays in place. A launch that fails changes none."""
        if backend not in ("sim", "cuda"):
            raise LaunchError(f'the backend is "sim" or "cuda", not {backend!r}')
        if not all(isinstance(flag, int | np.bool_) for flag in (check, timing)):
            raise LaunchError(f"check and timing are True or False, not {check!r} and {timing!r}")
        prepare = functools.partial(self.prepare, args, keywords, machine_for(machine), max_steps)
        job, function = prepare()
        blocks = recording.selection(record, job)
        for watcher in watchers():
            watcher.on_call(self, prepare)
            watcher.on_launch(self, job, function, check, timing)
            blocks = blocks or watcher.record(job)
        notes = functools.partial(self.kernel.notes, args, keywords, job, function)
        request = Request(blocks, _not_collecting()(notes))
        execute = self.simulate if backend == "sim" else self._run_on_card
        try:
            run = execute(job, function, check, timing, request)
        except KernelError as error:
            for watcher in watchers():
                watcher.on_fault(error)
            raise
        for watcher in watchers():
            watcher.on_run(run)
        self.kernel.finished()
        return run

    def simulate(
        self,
        job: Job,
        function: Function,
        check: bool,
        timing: bool,
        request: Request | None = None,
    ) -> Run:
        from gpusim.driver.execute import execute  # Numba takes a while to import

        request = request or Request()
        outcome = execute(job, timing, check, request.selection)
        run = Run(job, function, self.kernel.file, outcome.tally, outcome.timing)
        outcome.findings[:] = map(self.kernel.reworded, outcome.findings)
        request.deliver(run, job, outcome)
        if outcome.findings:
            raise KernelError(outcome.findings, run)
        return run

    def _run_on_card(
        self, job: Job, function: Function, check: bool, timing: bool, request: Request
    ) -> Run:
        """The simulator goes first, on a copy, so that no fault or hang reaches the card."""
        from gpusim.cuda import backend
        from gpusim.cuda.image import Image

        self.require_card()
        image = Image(job)
        run = self.simulate(image.job_on(image.data.copy()), function, check, timing, request)
        card = backend.open_card()
        data, run.device = backend.run(backend.prepare(image, function, card), job, card)
        image.deliver(data)
        return run

    def require_card(self) -> None:
        if not self.kernel.runs_on_card:
            raise LaunchError(
                f"{self.kernel.name} is not in the kernel language; to run it on a GPU, launch it "
                "with its own tools"
            )

    def prepare(
        self, args: tuple[Any, ...], keywords: dict[str, Any], machine: Machine, max_steps: int
    ) -> tuple[Job, Function]:
        if not isinstance(max_steps, int) or not 0 < max_steps < 1 << 62:
            raise LaunchError(f"max_steps must be a positive integer, not {max_steps!r}")
        grid, block = arguments.geometry(self.grid, self.block, machine)
        keywords = {**self.keywords, **keywords}
        with _not_collecting():
            return self.kernel.prepare(Invocation(args, keywords, machine, grid, block, max_steps))
