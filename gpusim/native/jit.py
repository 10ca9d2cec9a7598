"""Compiling with Numba: helpers, and the entry points that are cached on disk."""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import event, types
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
# Compiled code allocates nothing and raises nothing, so it needs no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: F) -> F:
    """Compile a helper that only compiled code calls."""
    return cast(F, _helper(function))


def inlined(function: F) -> F:
    """Like `compiled`, for a small or hot helper that LLVM must inline."""
    return cast(F, _helper(function, forceinline=True))


def _helper(function: Callable[..., Any], **options: bool) -> Any:
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    exact_template = dispatcher.get_call_template

    def widened_template(args: Any, keywords: Any) -> Any:
        # One copy serves every integer type and literal; each further copy is compile time.
        widened = [types.int64 if isinstance(arg, types.Integer) else arg for arg in args]
        return exact_template(tuple(map(types.unliteral, widened)), keywords)

    dispatcher.get_call_template = widened_template
    return dispatcher


class _Announcement(event.Listener):  # type: ignore[misc]
    """Says why the first launch is slow, if Numba finds nothing in its cache."""

    def __init__(self, what: str) -> None:
        self.pending = f"gpusim: compiling {what} for this processor; this is done once and cached"

    def on_start(self, _: Any) -> None:
        if self.pending:
            print(self.pending, file=sys.stderr, flush=True)
            self.pending = ""

    def on_end(self, _: Any) -> None:
        pass


def entry_point(
    what: str, *sources: str
) -> Callable[[Callable[[int], int]], Callable[[int], int]]:
    """Compile a function of one struct's address on first use, and cache it on disk.

    Numba's cache watches only the defining file, so the cache's name carries a digest of
    `sources`: the files and folders of gpusim that the function's helpers live in.
    """

    def decorate(function: Callable[[int], int]) -> Callable[[int], int]:
        lock = threading.Lock()
        loaded: list[Callable[[int], int]] = []

        def call(address: int) -> int:
            with lock:
                if not loaded:
                    function.__qualname__ = f"{function.__name__}_{_digest('native', *sources)}"
                    with event.install_listener("numba:compile", _Announcement(what)):
                        jit = numba.njit("int64(int64)", cache=True, nogil=True, **_OPTIONS)
                        loaded.append(jit(function))
            return loaded[0](address)

        return call

    return decorate


def _digest(*sources: str) -> str:
    digest = hashlib.sha256()
    for source in sources:
        path = _PACKAGE / source
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _bit_counter(emit: Callable[[Any, Any], Any]) -> Callable[[int], int]:
    def count(typing: Any, bits: Any) -> Any:
        return types.int64(types.int64), lambda context, builder, _, args: emit(builder, args[0])

    return cast(Callable[[int], int], intrinsic(count))


count_bits = _bit_counter(lambda builder, bits: builder.ctpop(bits))
lowest_bit = _bit_counter(lambda builder, bits: builder.cttz(bits, ir.IntType(1)(0)))
