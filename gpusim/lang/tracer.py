"""The state of one trace: where instructions go, and what the kernel has allocated."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from gpusim.errors import CompileError, Stack
from gpusim.ir.build import Builder
from gpusim.ir.details import Element, Report, Text
from gpusim.ir.nodes import Dim3, Instr, Interval, Node, Parameter, Value
from gpusim.ir.types import I32, DType
from gpusim.lang.stacks import StackReader
from gpusim.machines import Machine

MOST_INSTRUCTIONS = 200_000
MOST_TRIPS = 200_000


class RunawayError(CompileError):
    """Tracing passed a limit, so no other way of tracing the same loop is tried."""


class NeedsMemory(BaseException):
    """These register tensors have a run-time index: trace again with them in local memory."""

    def __init__(self, *sites: Hashable) -> None:
        self.sites = sites


class Tracer(Builder):
    noting = False  # whether the user's functions announce their lines

    def __init__(self, machine: Machine, grid: Dim3, block: Dim3, in_memory: set[Hashable]) -> None:
        self.machine, self.grid, self.block = machine, grid, block
        self.in_memory = in_memory  # the sites of register tensors that live in local memory
        self.stacks = StackReader()
        self.prologue: list[Node] = []
        self.nodes: list[Node] = []  # the list being written
        self.instructions = self.trips = 0
        self.parameters: list[Parameter] = []
        self.parameter_bits: list[int] = []
        self.buffers: list[Any] = []  # every `Buffer`, by number
        self.reserved = {"shared": 0, "local": 0}  # bytes
        self.shown: list[Any] = []  # the scalars that have been formatted as text
        self.identities: dict[Hashable, Value] = {}
        self.calls: list[Any] = []  # the device calls in progress
        self.stand_ins: dict[int, tuple[Any, list[Any]]] = {}  # merged objects, and their originals
        self.unmerged: dict[int, object] = {}  # by id: each `Unknown` that has a value in Python
        self.links: list[Any] = []  # see `aliases`
        # By id: objects from outside the kernel, and those in which nothing changes.
        self.outside: set[int] = set()
        self.list_arguments: set[int] = set()
        self.inert: dict[int, object] = {}

    @property
    def threads(self) -> int:
        return self.block[0] * self.block[1] * self.block[2]

    def stack(self) -> Stack:
        return self.stacks.current()

    def emit(
        self,
        op: str,
        args: tuple[Value, ...] = (),
        results: tuple[Value, ...] = (),
        detail: Any = None,
        witnesses: tuple[Value, ...] = (),
    ) -> None:
        self.count_instructions(1)
        self.nodes.append(Instr(op, args, results, self.stacks.current(), detail, witnesses))

    def count_instructions(self, count: int) -> None:
        self.instructions += count
        if self.instructions > MOST_INSTRUCTIONS:
            raise RunawayError(_runaway(f"{MOST_INSTRUCTIONS:,} instructions"))

    def count_trip(self) -> None:
        self.trips += 1
        self.expect_trips(self.trips)

    def expect_trips(self, trips: int) -> None:
        if trips > MOST_TRIPS:
            raise RunawayError(_runaway(f"{MOST_TRIPS:,} trips"))

    @contextmanager
    def writing(self, nodes: list[Node]) -> Iterator[None]:
        outer, self.nodes = self.nodes, nodes
        try:
            yield
        finally:
            self.nodes = outer

    def identity(self, op: str, detail: Hashable, bounds: Interval) -> Value:
        """A value that is fixed for each thread. It is read once, on entry."""
        if detail not in self.identities:
            value = Value(I32, bounds)
            with self.writing(self.prologue):
                self.emit(op, (), (value,), detail)
            self.identities[detail] = value
        return self.identities[detail]

    def parameter(self, dtype: DType, bits: int, bounds: Interval | None = None) -> Parameter:
        self.parameters.append(Parameter(dtype, len(self.parameters), bounds))
        self.parameter_bits.append(bits)
        return self.parameters[-1]

    def check(
        self,
        holds: Value,
        kind: str,
        message: Text,
        witnesses: tuple[Value, ...] = (),
        element: Element | None = None,
    ) -> None:
        if not holds.bounds[0]:
            self.emit("check", (holds,), (), Report(kind, message, element), witnesses)


def _runaway(limit: str) -> str:
    return (
        f"the kernel unrolls to more than {limit}; "
        "write gs.loop(...) for range(...) to keep a loop a loop"
    )


ACTIVE: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


def current() -> Tracer:
    tracer = ACTIVE.get()
    if tracer is None:
        raise CompileError(
            "this works only inside a kernel; launch one with kernel[grid, block](...)"
        )
    return tracer


def require_vendor(vendor: str, instruction: str) -> None:
    machine = current().machine
    if machine.instruction_set != vendor:
        raise CompileError(
            f"{machine.name} does not have gs.{vendor}.{instruction}; launch on a machine that "
            "does, or choose by gs.machine().instruction_set"
        )
