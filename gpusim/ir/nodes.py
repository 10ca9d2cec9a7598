"""Values, instructions, and the structured control flow that holds them.

Every value is assigned once. Control flow nests as the source does, so that it says which lanes
take part in an instruction: lanes that part at an `If` or a `Jump` meet again where it ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from gpusim.errors import Stack
from gpusim.ir import types
from gpusim.ir.costs import Native
from gpusim.ir.types import DType

Interval = tuple[int, int]
Dim3 = tuple[int, int, int]


class Value:
    """A number in each thread. An integer or bool lies within `bounds`, both ends included."""

    __slots__ = ("bounds", "congruence", "dtype", "source")

    def __init__(self, dtype: DType, bounds: Interval | None = None) -> None:
        self.dtype = dtype
        self.bounds: Interval = bounds or types.LIMITS.get(dtype, (0, 0))
        self.source: Instr | None = None
        self.congruence: tuple[int, int] | None = None  # see `gpusim.ir.congruence`


class Constant(Value):
    __slots__ = ("bits",)

    def __init__(self, dtype: DType, bits: int) -> None:
        super().__init__(dtype)
        self.bits = bits
        if dtype in types.LIMITS:
            number = bits if bits <= self.bounds[1] else bits - (1 << 8 * dtype.itemsize)
            self.bounds = (number, number)

    @property
    def number(self) -> Any:
        """The value as a Python int, or for a float as a NumPy scalar."""
        if self.dtype in types.LIMITS:
            return self.bounds[0]
        return types.from_bits(self.bits, self.dtype)


@lru_cache(maxsize=1 << 14)
def constant(dtype: DType, bits: int) -> Constant:
    """The constant with these bits. An integer wraps."""
    return Constant(dtype, bits & (1 << 8 * dtype.itemsize) - 1)


TRUE, FALSE = constant(types.BOOL, 1), constant(types.BOOL, 0)


class Parameter(Value):
    """A value that the launch supplies: a number, or the address of an array."""

    __slots__ = ("index",)

    def __init__(self, dtype: DType, index: int, bounds: Interval | None = None) -> None:
        super().__init__(dtype, bounds)
        self.index = index


@dataclass(eq=False, slots=True)
class Instr:
    op: str
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    stack: Stack
    detail: Any = None
    witnesses: tuple[Value, ...] = ()  # read only to write a message
    native: Native | None = None

    def __post_init__(self) -> None:
        for result in self.results:
            result.source = self

    @property
    def signature(self) -> tuple[DType, ...]:
        return tuple(value.dtype for value in self.args + self.results)

    @property
    def is_atomic(self) -> bool:
        return self.op == "atomic" or getattr(self.detail, "mode", "") == "volatile"


@dataclass(eq=False, slots=True)
class If:
    condition: Value
    then: list[Node]
    otherwise: list[Node]
    stack: Stack


@dataclass(eq=False, slots=True)
class Scope:
    """A jump to a scope leaves it, and sets its `values`. Its body never just runs out."""

    body: list[Node] = field(default_factory=list)
    values: tuple[Value, ...] = ()


@dataclass(eq=False, slots=True)
class Loop:
    """A jump to a loop starts it again, and sets its `values`. Only jumps further out leave it."""

    body: list[Node] = field(default_factory=list)
    values: tuple[Value, ...] = ()
    initial: tuple[Value, ...] = ()
    stack: Stack = ()


@dataclass(eq=False, slots=True)
class Jump:
    """The last node of its list. With no target, the thread exits."""

    target: Scope | Loop | None
    args: tuple[Value, ...]
    stack: Stack


type Node = Instr | If | Scope | Loop | Jump


@dataclass(eq=False)
class Function:
    """A kernel, traced from Python or translated from PTX."""

    name: str
    body: list[Node]
    parameters: list[Parameter]
    shared_bytes: int = 0
    local_bytes: int = 0
    # For each buffer in local memory, by number: its start and size within one thread's bytes.
    local_spans: dict[int, tuple[int, int]] = field(default_factory=dict)
    most_registers: int | None = None  # for each thread, if its author has set a bound


def walk(nodes: list[Node]) -> Iterator[Node]:
    """Every node, in the order of the source."""
    for node in nodes:
        yield node
        if isinstance(node, If):
            yield from walk(node.then)
            yield from walk(node.otherwise)
        elif isinstance(node, Scope | Loop):
            yield from walk(node.body)
