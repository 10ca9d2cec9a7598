"""The errors that gpusim raises, and the source locations and findings that they carry."""

from __future__ import annotations

import linecache
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_ROOT = Path(__file__).parent.parent


class Frame(NamedTuple):
    """One source line of a call stack."""

    file: str
    line: int
    function: str

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


Stack = tuple[Frame, ...]
"""The calls that led to an instruction, from the kernel inwards."""


@cache
def is_library(file: str) -> bool:
    """Whether `file` is part of gpusim or its primitives. Catalog kernels count as a user's."""
    path = Path(file)
    if path.is_relative_to(_ROOT / "primitives" / "catalog"):
        return False
    return path.is_relative_to(_ROOT / "gpusim") or path.is_relative_to(_ROOT / "primitives")


def user_frame(stack: Stack) -> Frame:
    """The innermost line that the user wrote."""
    for frame in reversed(stack):
        if not is_library(frame.file):
            return frame
    return stack[0] if stack else Frame("<unknown>", 0, "")


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a terminal shows them and obeys none."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def located(message: str, stack: Stack) -> str:
    """`message` under the user's line, followed by the other calls that led there."""
    if not stack:
        return printable(message)
    frame = user_frame(stack)
    lines = [f"{frame}: {message}"]
    if frame.text:
        lines.append(f"    {frame.text}")
    if frame in stack:
        callers = stack[: stack.index(frame)]
        lines += [f"  called from {caller}, in {caller.function}" for caller in reversed(callers)]
    return printable("\n".join(lines))


class Error(Exception):
    """The base of every error that gpusim raises."""


class _Located:
    """What has a stack, and is reported at the user's line of it."""

    stack: Stack

    @property
    def file(self) -> str:
        return user_frame(self.stack).file

    @property
    def line(self) -> int:
        return user_frame(self.stack).line


class CompileError(_Located, Error):
    """A kernel was refused while it was traced or loaded. Tracing fills in an empty `stack`."""

    def __init__(self, message: str, stack: Stack = ()) -> None:
        super().__init__(message)
        self.message = message
        self.stack = stack

    def __str__(self) -> str:
        return located(self.message, self.stack)


class LaunchError(Error):
    """A launch has a wrong argument, or asks for more than the machine has."""


class OverLimitError(CompileError, LaunchError):
    """A line of a kernel allocates more than the machine has."""


class UnknownNameError(LaunchError, KeyError):
    """A loaded module has no kernel or variable of that name."""

    def __str__(self) -> str:
        return printable(self.args[0])


class MachineError(LaunchError):
    """A machine is unknown, or its file is not valid."""


class TraceError(Error):
    """A trace cannot answer a question, or a saved file cannot be read."""


class DeviceError(Error):
    """The real GPU, or its software, failed at a launch that the simulator accepts."""


class NoDeviceError(DeviceError):
    """There is no GPU to use, or no numba-cuda, so nothing ran on one."""

    def __str__(self) -> str:
        return f"skipped: {super().__str__()}"


@dataclass(frozen=True)
class Access(_Located):
    """One side of a finding: which thread did it, where, and to which element."""

    stack: Stack
    block: tuple[int, int, int]
    thread: tuple[int, int, int]
    tensor: str | None = None
    element: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Finding(_Located):
    """A fault in a kernel. `count` is the number of threads or accesses that showed it."""

    kind: str
    message: str
    accesses: tuple[Access, ...]
    count: int = 1

    @property
    def stack(self) -> Stack:  # type: ignore[override]
        return self.accesses[0].stack

    def __str__(self) -> str:
        return located(f"{self.kind}: {self.message}", self.stack)


class KernelError(Error):
    """A kernel faulted. `run` is the `Run` up to the fault; no array was changed."""

    def __init__(self, findings: list[Finding], run: Any = None) -> None:
        super().__init__(findings)
        self.findings = findings
        self.run = run

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))
