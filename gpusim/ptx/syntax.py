"""What a PTX text says, before any name is looked up."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Name:
    """A register, variable, label or function, and the bytes that are added to its address."""

    text: str
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Real:
    """A floating-point literal, as the bits of a float32 or a float64."""

    bits: int
    size: int


@dataclass(frozen=True, slots=True)
class Group:
    """Operands in brackets, or joined or marked by a sign. `kind` is one of `{ [ ( | !`."""

    kind: str
    items: tuple[Term, ...]


type Term = int | Real | Name | Group


@dataclass(frozen=True, slots=True)
class Instruction:
    opcode: str  # with its modifiers
    operands: tuple[Term, ...]
    guard: Term | None
    line: int


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    line: int


@dataclass(frozen=True, slots=True)
class BranchTargets:
    """The table that the label before it names."""

    names: tuple[str, ...]


Position = tuple[int, int, int]
"""The number of a source file, a line and a column."""


@dataclass(frozen=True, slots=True)
class Location:
    position: Position
    function: str  # the label of its name
    inlined_at: Position | None


@dataclass(eq=False, slots=True)
class Declaration:
    """A variable, a parameter, or with a `count` the registers `name0`, `name1` and so on."""

    name: str
    attributes: dict[str, tuple[int, ...]]  # such as "shared", "align" and "b8"
    extents: tuple[int, ...]  # 0 where one is left open
    count: int | None
    initial: Term | None
    line: int


type Body = list[Instruction | Label | Location | BranchTargets | Declaration | Body]


@dataclass(eq=False)
class Routine:
    """A kernel or a device function. One that is only declared has no body."""

    name: str
    is_kernel: bool
    attributes: dict[str, tuple[int, ...]]
    results: list[Declaration]
    parameters: list[Declaration]
    body: Body | None
    line: int


@dataclass(eq=False)
class Unit:
    """One PTX text."""

    file: str
    symbols: dict[str, Routine | Declaration] = field(default_factory=dict)
    sources: dict[int, str] = field(default_factory=dict)  # file names, by number
    strings: dict[str, str] = field(default_factory=dict)  # of the debug section, by label
    rolled: set[int] = field(default_factory=set)  # the lines of loops that are marked "nounroll"
