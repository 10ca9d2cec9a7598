"""Turning Python's frames into the source stack that every instruction carries."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from functools import lru_cache
from inspect import CO_GENERATOR
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from gpusim.errors import Frame, Stack

RUNTIME = "_gs_"
"""The name by which rewritten code reaches its hooks. All that the rewrite adds starts with it."""

_PACKAGE = str(Path(__file__).parent.parent)
_STANDARD = str(Path(traceback.__file__).parent)
_MOST_FRAMES = 256  # that are remembered, with all their variables


def _is_part(code: CodeType) -> bool:
    """Whether `code` is an arm, body or operand that was cut out of a larger function."""
    if code.co_name == "<lambda>":
        return code.co_varnames[:1] == (RUNTIME,)
    return code.co_name.startswith(RUNTIME)


@lru_cache(maxsize=1 << 12)
def _is_outside_gpusim(file: str) -> bool:
    """Nor in Python's own library, unless the user's packages are installed inside that."""
    path = Path(file)
    is_standard = path.is_relative_to(_STANDARD) and "site-packages" not in path.parts
    return not (path.is_relative_to(_PACKAGE) or is_standard)


def _entered(stack: Stack, code: CodeType, line: int) -> Stack:
    """`stack` with one more call. A part only tells which line its function is at."""
    if not _is_part(code):
        return (*stack, Frame(code.co_filename, line, code.co_name))
    if not stack:
        return stack
    file, outer, function = stack[-1]
    return (*stack[:-1], Frame(file, line or outer, function))


def _collapse(innermost_first: list[tuple[CodeType, int]]) -> Stack:
    stack: Stack = ()
    for place in reversed(innermost_first):
        stack = _entered(stack, *place)
    return stack


class _Site(NamedTuple):
    """The calls in progress, down to one bytecode of the innermost."""

    key: tuple[Any, ...]
    stack: Stack
    inner: dict[tuple[int, int], _Site]
    code: CodeType | None = None  # kept so that its id is


class StackReader:
    """Reads the stacks of the calls made below the frame `root`."""

    def __init__(self) -> None:
        self.root: FrameType | None = None
        self._outermost = _Site((), (), {})
        self._called_from: dict[FrameType, _Site] = {}

    def release(self) -> None:
        """A frame keeps its callers alive, and all their variables."""
        self.root = None
        self._called_from.clear()

    def _frames(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame is not self.root:
            if _is_outside_gpusim(frame.f_code.co_filename):
                yield frame
            frame = frame.f_back

    def _site(self) -> _Site:
        """A function's callers wait while it runs, so each frame's are read only once."""
        frames, site, called_from = [], self._outermost, self._called_from
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame is not self.root:
            if _is_outside_gpusim(frame.f_code.co_filename):
                frames.append(frame)
                if frame in called_from:
                    site = called_from[frame]
                    break
            frame = frame.f_back
        if len(called_from) > _MOST_FRAMES:
            called_from.clear()
        for frame in reversed(frames):
            code = frame.f_code
            if not code.co_flags & CO_GENERATOR:
                called_from[frame] = site
            place = (id(code), frame.f_lasti)
            if place not in site.inner:
                stack = _entered(site.stack, code, frame.f_lineno)
                site.inner[place] = _Site((*site.key, place), stack, {}, code)
            site = site.inner[place]
        return site

    def site(self) -> tuple[Any, ...]:
        """Identifies the calls in progress, even two on one line."""
        return self._site().key

    def current(self) -> Stack:
        return self._site().stack

    def functions(self) -> list[FrameType]:
        """Python's frame for each of the current stack's."""
        return [frame for frame in self._frames() if not _is_part(frame.f_code)][::-1]

    def where_raised(self, error: BaseException) -> Stack:
        """For an error that was raised below the calls in progress."""
        live = [(frame.f_code, frame.f_lineno) for frame in self._frames()]
        return _collapse([*_places(error), *live])


def _places(error: BaseException) -> list[tuple[CodeType, int]]:
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return [place for place in reversed(places) if _is_outside_gpusim(place[0].co_filename)]


def stack_of(error: BaseException) -> Stack:
    """Where `error` was raised, from the kernel inwards."""
    return _collapse(_places(error))
