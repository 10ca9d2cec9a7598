"""Line information as stacks of the user's lines."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path

from gpusim.errors import Frame, Stack
from gpusim.ptx import names
from gpusim.ptx.syntax import Location, Position, Routine, Unit

_LIBRARY = re.compile(
    r"/(site|dist)-packages/|^/usr/(include|lib)/|/cuda[-.\d]*/(.*/)?include/|/targets/[^/]+/include/"
    r"|/include/(cute|cutlass|cub|thrust|cuda)/|^(?![/.]).*\.(h|hpp)$|^<"
)


@lru_cache(maxsize=1 << 10)
def _is_library(file: str) -> bool:
    return bool(_LIBRARY.search(file.replace("\\", "/")))


def _can_quote(file: str) -> bool:
    """A pipe or a device would never end."""
    try:
        return Path(file).is_file() or not Path(file).exists()
    except OSError:
        return False


class Lines:
    """Follows a routine's `.loc` directives. Without any, its lines are those of the PTX.

    The frames of installed headers and packages are left out, so that what they do is put down to
    the line that called them.
    """

    def __init__(self, unit: Unit, routine: Routine, callers: Stack, has_source: bool) -> None:
        self.unit, self.callers, self.function = unit, callers, names.plain(routine.name)
        self.called_from_source = has_source
        self.stacks: dict[Position, Stack] = {}
        self.current: Stack | None = None

    def advance(self, location: Location) -> None:
        number, line, _ = location.position
        file = self.unit.sources.get(number)
        if not line or file is None or not _can_quote(file):
            return
        stack, function = self.callers, self.function
        if location.inlined_at:
            stack = self.stacks.get(location.inlined_at, self.current or stack)
            function = names.plain(self.unit.strings.get(location.function, ""))
        if not stack or not _is_library(file):
            stack = (*stack, Frame(file, line, function))
        self.current = self.stacks[location.position] = stack

    @property
    def first(self) -> Frame | None:
        """Where the routine's source starts."""
        return next((stack[-1] for stack in self.stacks.values()), None)

    @property
    def has_source(self) -> bool:
        return self.current is not None or self.called_from_source

    def stack(self, line: int) -> Stack:
        """That of the instruction on this line of the PTX."""
        if self.has_source:
            return self.current or self.callers
        return (*self.callers, Frame(self.unit.file, line, self.function))
