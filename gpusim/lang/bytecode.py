"""What a function's bytecode names."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple


def steps(code: CodeType) -> Iterator[dis.Instruction]:
    """The bytecode of a function, and then of those nested in it."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from steps(inner)


class Names(NamedTuple):
    """Those in a function's code."""

    every: frozenset[str]  # of globals and attributes
    read: frozenset[str]  # globals and attributes
    loaded: tuple[str, ...]  # globals
    assigned: tuple[str, ...]  # globals
    imported: tuple[str, ...]  # modules


@functools.lru_cache(maxsize=1 << 12)
def names_in(code: CodeType) -> Names:
    naming = [step for step in steps(code) if step.opcode in dis.hasname]

    def named_by(*opnames: str) -> tuple[str, ...]:
        return tuple(sorted({step.argval for step in naming if step.opname in opnames}))

    return Names(
        every=frozenset(step.argval for step in naming),
        read=frozenset(named_by("LOAD_GLOBAL", "LOAD_ATTR")),
        loaded=named_by("LOAD_GLOBAL", "LOAD_NAME"),
        assigned=named_by("STORE_GLOBAL"),
        imported=named_by("IMPORT_NAME"),
    )
