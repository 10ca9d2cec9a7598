"""Text that shows run-time values: `print`, and the messages of assertions.

Formatting a scalar gives a placeholder, so that f-strings, `str` and `format` all work. The text
is cut at the placeholders when it reaches an instruction.
"""

from __future__ import annotations

import re
from typing import Any, NoReturn

from gpusim.errors import CompileError
from gpusim.ir.details import Field, Text
from gpusim.ir.nodes import Value
from gpusim.lang import promotion
from gpusim.lang.scalar import Scalar
from gpusim.lang.tracer import current

_PLACEHOLDER = re.compile("\ufdd0([0-9]+):(.*?)\ufdd1")  # Unicode keeps these for internal use


def placeholder(x: Scalar, spec: str) -> str:
    format(promotion.kind(x)(), spec)  # a bad spec is refused here, at the user's line
    current().shown.append(x)
    return f"\ufdd0{len(current().shown) - 1}:{spec}\ufdd1"


class _RunTimeText(str):
    """It can be shown, but tracing does not know what it will say."""

    def _refuse(self, *_: object) -> NoReturn:
        raise CompileError("text that shows a run-time value can only be printed or asserted")

    __hash__ = __eq__ = __ne__ = __len__ = _refuse


def formatted(text: str) -> str:
    """The value of an f-string."""
    return _RunTimeText(text) if _PLACEHOLDER.search(text) else text


def without_placeholders(message: str) -> str:
    return _PLACEHOLDER.sub("<run-time value>", message)


def template(message: str) -> tuple[Text, tuple[Value, ...]]:
    """The text of an instruction, and its witnesses."""
    first, *rest = _PLACEHOLDER.split(message)
    parts: list[str | Field] = [first]
    witnesses: list[Value] = []
    for number, spec, following in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts += [Field(len(witnesses), spec), following]
        witnesses.append(current().shown[int(number)].value)
    return tuple(parts), tuple(witnesses)


def device_print(
    *items: Any, sep: str | None = " ", end: str | None = "\n", **options: Any
) -> None:
    """One line for each thread that gets here, written when the launch ends."""
    if options.keys() - {"flush"}:
        raise CompileError("print in a kernel takes only sep, end and flush")
    line = (" " if sep is None else sep).join(map(str, items)) + ("\n" if end is None else end)
    text, witnesses = template(line)
    current().emit("print", detail=text, witnesses=witnesses)
