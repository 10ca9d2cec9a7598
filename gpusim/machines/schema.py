"""Sections of a machine: frozen dataclasses whose annotations say what each key may hold.

A section checks itself when it is built, so compiled code can trust any machine that exists.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from gpusim.errors import MachineError


@dataclass(frozen=True)
class Rule:
    """What a key accepts, and how a message says so."""

    wanted: str
    accepts: Callable[[Any], bool]


def whole(low: int, high: int) -> Rule:
    return Rule(
        f"a whole number from {low:,} to {high:,}",
        lambda value: type(value) is int and low <= value <= high,
    )


def number(low: float, high: float) -> Rule:
    return Rule(
        f"a number from {low:,} to {high:,}",
        lambda value: type(value) in (int, float) and low <= value <= high,
    )


def one_of(*choices: int | str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, choices))}",
        lambda value: type(value) is type(choices[0]) and value in choices,
    )


def list_of(item: Rule, length: int | None = None) -> Rule:
    return Rule(
        f"a list of {f'{length} ' if length else ''}items, each {item.wanted}",
        lambda value: (
            type(value) is tuple and length in (None, len(value)) and all(map(item.accepts, value))
        ),
    )


TEXT = Rule(
    "one line of printable text",
    lambda value: type(value) is str and bool(value.strip()) and value.isprintable(),
)
Text = Annotated[str, TEXT]
Flag = Annotated[bool, Rule("true or false", lambda value: type(value) is bool)]


class Section:
    """The base of a machine and of its parts. Each error's message starts with the key."""

    def __post_init__(self) -> None:
        section: type = type(self)
        for key, expected in keys_of(section).items():
            value = getattr(self, key)
            # A list would make the machine unhashable, and could change after this check.
            object.__setattr__(self, key, value := _frozen(value))
            if isinstance(expected, Rule):
                valid, wanted = expected.accepts(value), expected.wanted
            else:
                valid, wanted = isinstance(value, expected), f"a {expected.__name__} section"
            if not valid:
                raise MachineError(f"{key} must be {wanted}, not {shown(value)}")
        self.check()

    def check(self) -> None:
        """Refuse keys that are each valid but disagree."""


@cache
def keys_of(section: type) -> dict[str, Rule | type[Section]]:
    """The keys that a file gives for `section`: each a figure's rule, or a section inside it."""
    keys: dict[str, Rule | type[Section]] = {}
    for key, hint in get_type_hints(section, include_extras=True).items():
        if get_origin(hint) is Annotated:
            keys[key] = get_args(hint)[1]
        elif get_origin(hint) is None and issubclass(hint, Section):
            keys[key] = hint
    return keys


def require(condition: bool, message: str) -> None:
    if not condition:
        raise MachineError(message)


def shown(value: Any) -> str:
    """A wrong value, briefly and with no control characters."""
    try:
        return reprlib.repr(value)
    except ValueError:
        return "a number of thousands of digits"


def _frozen(value: Any, depth: int = 2) -> Any:
    if depth and isinstance(value, list | tuple):
        return tuple(_frozen(item, depth - 1) for item in value)
    return value
