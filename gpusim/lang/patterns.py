"""Keeps `match` from passing over a run-time value, as Python would where it asks no method.

A pattern is put inside one of these classes. Like `int`, they hand the subject on to it.
"""

from __future__ import annotations

from typing import Any

from gpusim.errors import CompileError
from gpusim.ir import types
from gpusim.lang import unknown
from gpusim.lang.scalar import Scalar

_NUMBERS: tuple[type, ...] = (bool, int, float, *(dtype.type for dtype in types.ALL))


class _Screen(type):
    def __instancecheck__(cls, subject: Any) -> bool:
        if type(subject) is unknown.Unknown:
            unknown.refuse(subject)
        if cls is NotRunTime and isinstance(subject, Scalar):
            raise CompileError("match cannot test a run-time number; write it with if and elif")
        return True


class Merged(int, metaclass=_Screen):
    """For a pattern that no number matches."""


class NotRunTime(int, metaclass=_Screen):
    """For a pattern that some numbers match."""


def screen_for(cls: Any) -> type:
    """For a class pattern."""
    takes_numbers = cls is not object and any(issubclass(number, cls) for number in _NUMBERS)
    return NotRunTime if takes_numbers else Merged
