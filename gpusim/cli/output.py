"""What every subcommand gives back: its exit status, its messages and its files."""

from __future__ import annotations

import json
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from gpusim.errors import DeviceError, Error, KernelError, LaunchError, NoDeviceError, printable

FINE, FINDING, BAD_INPUT, NO_GPU = range(4)


def status_of(error: Error) -> int:
    if isinstance(error, NoDeviceError):
        return NO_GPU
    return FINDING if isinstance(error, KernelError | DeviceError) else BAD_INPUT


def remark(text: str) -> None:
    """On standard error, beside the result."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def prints_aside(is_wanted: bool = True) -> AbstractContextManager[Any]:
    """Keeps what a script or a kernel prints out of the result."""
    return redirect_stdout(sys.stderr) if is_wanted else nullcontext()


def require_writable(*paths: Path | None) -> None:
    """Before work that may take long."""
    for path in filter(None, paths):
        if not path.parent.is_dir():
            raise LaunchError(f"there is no folder {path.parent} to write {path.name} in")
        if path.is_dir():
            raise LaunchError(f"{path} is a folder; name a file to write")
