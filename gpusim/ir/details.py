"""What an instruction knows beyond its operands: the access it makes, or the text it shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Field:
    """The place in a text for one of the instruction's witnesses."""

    witness: int
    spec: str = ""
    names: tuple[tuple[int, str], ...] = ()  # if given, the witness picks one of these

    def show(self, witnesses: Sequence[Any]) -> str:
        value = witnesses[self.witness]
        if self.names:
            return dict(self.names)[int(value)]
        return format(value.item(), self.spec) if self.spec else str(value)


Text = tuple[str | Field, ...]


def show(text: Text, witnesses: Sequence[Any]) -> str:
    return "".join(part if isinstance(part, str) else part.show(witnesses) for part in text)


def unravel(position: int, extents: Sequence[int]) -> tuple[int, ...]:
    """The index of an element of a dense array. Outside it, the first part is out of range."""
    index = [position]
    for extent in reversed(extents[1:]):
        index[:1] = divmod(index[0], extent)
    return tuple(index)


@dataclass(frozen=True)
class Element:
    """An element of a tensor, as the kernel's author names it."""

    tensor: Text
    index: tuple[int | Field, ...]

    def resolve(self, witnesses: Sequence[Any]) -> tuple[str, tuple[int, ...]]:
        index = (int(witnesses[i.witness]) if isinstance(i, Field) else i for i in self.index)
        return show(self.tensor, witnesses), tuple(index)


@dataclass(frozen=True)
class Report:
    """What a failed check says. With an element, the message follows its name."""

    kind: str
    message: Text
    element: Element | None = None


@dataclass(frozen=True)
class Access:
    """A load or store that comes from PTX may have a mode of its own:

    - "volatile": it is issued as any other, and orders memory as an atomic does;
    - "invariant": a global load of what the kernel never writes;
    - "constant": a load through the constant cache, which is not counted;
    - "mergeable": a shared access that may be joined with its neighbours;
    - "carried": such a one that a neighbour's instruction does, and that is not counted.
    """

    space: str  # "global", "shared" or "local"
    size: int  # bytes for each lane
    element: Element
    buffers: frozenset[int]  # those that it may touch
    mode: str = ""  # an atomic's; "async" for a copy's halves; "transposed" for a matrix
    aligned: bool = True  # whatever its index
    offset: int = 0  # bytes, added to the address
    thread_stride: int = 0  # in local memory: the bytes from one thread's copy to the next
    block_scope: bool = False  # a global access that is atomic only within its block
    skips_l1: bool = False  # a global load that is told to read L2
    may_unroll: bool = False  # from PTX, whose assembler may unroll the loop that it is in
    follows_branch: bool = False  # one that the launch decides, and an assembler must keep
