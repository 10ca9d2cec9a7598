"""Keeping compiled entry points on disk, for processes that may run at once or be killed."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.registry import cpu_target

_PACKAGE = Path(__file__).parent.parent
_PYTHON = ".py{}{}".format(*sys.version_info)
_PATIENCE = 600  # seconds to wait for another process's compile, in case that one is suspended


def digest(*sources: str) -> str:
    """Of some files and folders of gpusim."""
    state = hashlib.sha256()
    for source in sources:
        path = _PACKAGE / source
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            state.update(file.read_bytes())
    return state.hexdigest()


def name_for(function: Callable[..., Any], sources_digest: str) -> str:
    """A name that only one machine code can have.

    Numba numbers the versions of one name in an index that it writes first, and without a lock. A
    kill, or a race between two kinds of processor on one disk, would leave it naming the wrong one.
    """
    target = (sources_digest, numba.__version__, cpu_target.target_context.codegen().magic_tuple())
    return f"{function.__name__}_{hashlib.sha256(repr(target).encode()).hexdigest()[:16]}"


def say(words: str) -> None:
    print(f"gpusim: {words}", file=sys.stderr, flush=True)


@contextmanager
def turn_to_compile(function: Callable[..., Any], what: str) -> Iterator[bool]:
    """Wait for any process that is compiling `function`. Gives whether it can be cached."""
    try:
        folder = Path(caching.FunctionCache(function).cache_path)
    except RuntimeError:  # Numba can write neither beside the source nor in the user's home
        folder = None
    with ExitStack() as stack:
        if folder and not any(folder.glob(f"*.{function.__qualname__}-*{_PYTHON}*.nbc")):
            import filelock

            lock = filelock.FileLock(folder / f"{function.__qualname__}{_PYTHON}.lock")
            with suppress(OSError, NotImplementedError):  # Without the lock, work is only repeated.
                try:
                    stack.enter_context(lock.acquire(timeout=0))
                except filelock.Timeout:
                    say(f"waiting for another process, which is compiling {what}")
                    stack.enter_context(lock.acquire(timeout=_PATIENCE))
        yield folder is not None
