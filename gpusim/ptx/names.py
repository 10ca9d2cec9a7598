"""C++ names as their authors wrote them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from cpp_demangle import demangle

_LONGEST = 1 << 14  # characters of a name that is worth demangling
_NOISE = re.compile(
    r"^void |\(anonymous namespace\)::|_INTERNAL_\w+::|\[abi:\w*\]|\([a-z ]+\)(?=-?\d)"
)
_OPENING, _CLOSING = "(<[{", ")>]}"


@lru_cache(maxsize=1 << 12)
def readable(symbol: str) -> str:
    """As in `ns::scale<4, float>(float const*, int)`. Any other symbol stays as it is."""
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST:
        return symbol
    try:
        return _NOISE.sub("", demangle(symbol))
    except ValueError:
        return symbol


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for index, character in enumerate(text):
        if not depth and text.startswith(separator, index):
            parts.append(text[start:index])
            start = index + len(separator)
        depth += (character in _OPENING) - (character in _CLOSING)
    return [*parts, text[start:]]


def qualified(symbol: str) -> str:
    """With its namespaces and template arguments, and without its parameters."""
    return split_outside_brackets(readable(symbol), "(")[0]


def plain(symbol: str) -> str:
    """The identifier alone."""
    return split_outside_brackets(readable(symbol), "::")[-1].partition("(")[0].partition("<")[0]


def parameter_types(symbol: str) -> list[str]:
    """Empty unless the symbol is mangled."""
    listed = readable(symbol)[len(qualified(symbol)) + 1 : -1]
    return [part.strip() for part in split_outside_brackets(listed, ",")] if listed else []


def _normal(name: str) -> str:
    name = re.sub(r"\bconst (\w+(?: (?:char|short|int|long))*)", r"\1 const", name)
    return re.sub(r"(?<=\d)[uUlL]+\b|\s", "", name)


def _spellings(symbol: str) -> set[str]:
    parts = split_outside_brackets(qualified(symbol), "::")
    parameters = readable(symbol)[len(qualified(symbol)) :]
    return {
        _normal("::".join([*parts[start:-1], last]) + ending)
        for start in range(len(parts))
        for last in (parts[-1], parts[-1].partition("<")[0])
        for ending in ("", parameters)
    }


def matching(name: str, symbols: Iterable[str]) -> list[str]:
    """The symbols that `name` could mean. It may leave out namespaces, arguments and parameters."""
    wanted, found = _normal(name.removeprefix("void ")), list(symbols)
    if name in found:
        return [name]
    found = [symbol for symbol in found if wanted in _spellings(symbol)]
    return [symbol for symbol in found if _normal(qualified(symbol)) == wanted] or found
