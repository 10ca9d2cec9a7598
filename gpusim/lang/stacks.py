"""Turning Python's frames into the source stack that every instruction carries."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import lru_cache
from inspect import CO_GENERATOR
from pathlib import Path
from types import CodeType, FrameType

from gpusim.errors import Frame, Stack

RUNTIME = "_gs_"
"""The name by which rewritten code reaches its hooks. All that the rewrite adds starts with it."""

_PACKAGE = str(Path(__file__).parent.parent)
_STANDARD = str(Path(traceback.__file__).parent)
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")


def _is_part(code: CodeType) -> bool:
    """Whether `code` is an arm, body or operand that was cut out of a larger function."""
    if code.co_name == "<lambda>":
        return code.co_varnames[:1] == (RUNTIME,)
    return code.co_name.startswith(RUNTIME) or code.co_name in _COMPREHENSIONS


@lru_cache(maxsize=1 << 12)
def _is_outside_gpusim(file: str) -> bool:
    """Nor in Python's own library, unless the user's packages are installed inside that."""
    path = Path(file)
    is_standard = path.is_relative_to(_STANDARD) and "site-packages" not in path.parts
    return not (path.is_relative_to(_PACKAGE) or is_standard)


def _collapse(innermost_first: Iterable[tuple[CodeType, int]]) -> Stack:
    frames, line = [], None
    for code, number in innermost_first:
        line = line or number
        if not _is_part(code):
            frames.append(Frame(code.co_filename, line, code.co_name))
            line = None
    return tuple(reversed(frames))


class StackReader:
    """Reads the stacks of the calls made below the frame `root`."""

    def __init__(self) -> None:
        self.root: FrameType | None = None
        self.seen: dict[tuple[int, ...], tuple[Stack, list[tuple[CodeType, int]]]] = {}
        self._last: tuple[object, Stack] = (None, ())

    def release(self) -> None:
        """A frame keeps its callers alive, and all their variables."""
        self.root, self._last = None, (None, ())

    def _frames(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame is not self.root:
            if _is_outside_gpusim(frame.f_code.co_filename):
                yield frame
            frame = frame.f_back

    def site(self) -> tuple[int, ...]:
        """Identifies the calls in progress, even two on one line."""
        frames = list(self._frames())
        key = (*[id(frame.f_code) for frame in frames], *[frame.f_lasti for frame in frames])
        if key not in self.seen:
            places = [(frame.f_code, frame.f_lineno) for frame in frames]
            self.seen[key] = (_collapse(places), places)  # the code is kept so that its id is
        return key

    def functions(self) -> list[FrameType]:
        """Python's frame for each of the current stack's."""
        return [frame for frame in self._frames() if not _is_part(frame.f_code)][::-1]

    def where_raised(self, error: BaseException) -> Stack:
        """For an error that was raised below the calls in progress."""
        live = [(frame.f_code, frame.f_lineno) for frame in self._frames()]
        return _collapse([*_places(error), *live])

    def current(self) -> Stack:
        # One line emits several instructions, and a function's callers wait while it runs.
        frame = next(self._frames(), None)
        place = frame and not frame.f_code.co_flags & CO_GENERATOR and (frame, frame.f_lasti)
        if not place or place != self._last[0]:
            self._last = (place, self.seen[self.site()][0])
        return self._last[1]


def _places(error: BaseException) -> list[tuple[CodeType, int]]:
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return [place for place in reversed(places) if _is_outside_gpusim(place[0].co_filename)]


def stack_of(error: BaseException) -> Stack:
    """Where `error` was raised, from the kernel inwards."""
    return _collapse(_places(error))
