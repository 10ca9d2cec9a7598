"""`@gs.kernel`, and `kernel[grid, block](...)`."""

from __future__ import annotations

import functools
import inspect
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, ClassVar, NoReturn

import numpy as np

from gpusim.driver.job import BlockTensor, Dim3, GlobalArray, Job, Selection
from gpusim.errors import CompileError, Finding, KernelError, LaunchError
from gpusim.ir.details import Access
from gpusim.ir.listing import fingerprint
from gpusim.ir.nodes import Function, Instr, Parameter, walk
from gpusim.ir.verify import verify
from gpusim.lang.function import DeviceCode
from gpusim.lang.notes import NotingTracer
from gpusim.lang.storage import Buffer, name_of
from gpusim.lang.trace import Const, Traced, trace
from gpusim.lang.tracer import ACTIVE
from gpusim.launch import arguments, recording
from gpusim.launch.recording import Request
from gpusim.launch.run import Run
from gpusim.lower.graph import from_structured
from gpusim.lower.pipeline import lower
from gpusim.lower.program import Program
from gpusim.machines import Machine, load_machine
from gpusim.trace.noted import Noted

MAX_STEPS = 1 << 28
"""The warp instructions that one block may run, by default, before its loop is called endless."""

MachineSpec = str | PathLike[str] | Machine
Prepare = Callable[[], tuple[Job, Function]]


@dataclass(eq=False)
class Watcher:
    """Told of every launch, and able to change the machine of those that name none."""

    on_run: Callable[[Run], None] = lambda run: None
    machine: MachineSpec | None = None
    # Before it runs, with its `check` and `timing`.
    on_launch: Callable[[Launcher, Job, Function, bool, bool], None] = lambda *launch: None
    # The blocks to record in a launch that asks for none.
    record: Callable[[Job], Selection | None] = lambda job: None
    on_fault: Callable[[KernelError], None] = lambda error: None
    # Before it runs, with a function that compiles it anew.
    on_call: Callable[[Launcher, Prepare], None] = lambda launcher, prepare: None
    thread: int | None = None  # the only one whose launches it is told of


_WATCHERS: list[Watcher] = []


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    _WATCHERS.append(watcher)
    try:
        yield
    finally:
        _WATCHERS.remove(watcher)


def _watchers() -> list[Watcher]:
    return [each for each in _WATCHERS.copy() if each.thread in (None, threading.get_ident())]


def machine_for(named: MachineSpec | None) -> Machine:
    if named is None:
        named = next((w.machine for w in reversed(_watchers()) if w.machine), "h100")
    return load_machine(named)


@dataclass(frozen=True)
class _Keyed:
    key: Any
    function: Function = field(compare=False)


def lowered(function: Function) -> Program:
    verify(function)
    return lower(from_structured(function), function.shared_bytes, function.local_bytes)


@functools.lru_cache(maxsize=64)
def _lowered(keyed: _Keyed) -> Program:
    return lowered(keyed.function)


def _global_arrays(traced: Traced) -> list[GlobalArray]:
    written: set[int] = set()
    for node in walk(traced.function.body):
        if isinstance(node, Instr) and isinstance(node.detail, Access) and len(node.args) > 2:
            written |= node.detail.buffers
    return [
        GlobalArray(b.name, traced.arrays[b.number], b.base.index, b.number in written, b.number)
        for b in traced.buffers
        if isinstance(b.base, Parameter)
    ]


def _block_tensors(traced: Traced, threads: int) -> tuple[BlockTensor, ...]:
    def start(buffer: Buffer) -> int:
        return buffer.base.bounds[0] if buffer.space == "shared" else buffer.thread_start * threads

    return tuple(
        BlockTensor(name_of(b), b.space, start(b), b.dtype, b.declared, b.thread_stride)
        for b in traced.buffers
        if b.declared is not None
    )


def _is_const(annotation: Any) -> bool:
    """Also under `from __future__ import annotations`, which leaves it as text."""
    if isinstance(annotation, str):
        return annotation.strip("'\"").partition("[")[0].rpartition(".")[2] == "Const"
    return annotation is Const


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


class TracedKernel(Kernel):
    """One in the kernel language. Every launch traces it again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.code = DeviceCode(function)
        self.name, self.file = function.__name__, self.code.function.__code__.co_filename
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self.constants = frozenset(each.name for each in parameters if _is_const(each.annotation))
        functools.update_wrapper(self, function, updated=())

    def prepare(self, call: Invocation) -> tuple[Job, Function]:
        bound = arguments.bind(self.name, self.signature, call.args, call.keywords)
        traced = trace(self.code, bound, self.constants, call.machine, call.grid, call.block)
        program = _lowered(_Keyed(fingerprint(traced.function), traced.function))
        arrays, tensors = _global_arrays(traced), _block_tensors(traced, math.prod(call.block))
        bits = traced.parameter_bits
        job = call.job(self.name, program, bits, arrays, tensors)
        return job, traced.function

    def notes(
        self, args: tuple[Any, ...], keywords: dict[str, Any], job: Job, function: Function
    ) -> Noted | None:
        bound = arguments.bind(self.name, self.signature, args, keywords)
        geometry = (job.machine, job.grid, job.block)
        try:
            traced = trace(self.code, bound, self.constants, *geometry, NotingTracer)
        except CompileError:  # its Python used something up the first time
            return None
        return recording.noted(traced, function)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Make a function a kernel."""
    return TracedKernel(function)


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
        for watcher in _watchers():
            watcher.on_call(self, prepare)
            watcher.on_launch(self, job, function, check, timing)
            blocks = blocks or watcher.record(job)
        request = Request(blocks, lambda: self.kernel.notes(args, keywords, job, function))
        execute = self.simulate if backend == "sim" else self._run_on_card
        try:
            run = execute(job, function, check, timing, request)
        except KernelError as error:
            for watcher in _watchers():
                watcher.on_fault(error)
            raise
        for watcher in _watchers():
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
        return self.kernel.prepare(Invocation(args, keywords, machine, grid, block, max_steps))
