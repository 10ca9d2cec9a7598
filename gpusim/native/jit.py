"""Compiling with Numba: helpers, and the entry points that are cached on disk."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

from gpusim.native import cache

# Compiled code allocates nothing and raises nothing, so it needs no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_I64 = ir.IntType(64)


as_int = cast(Callable[[Any], int], np.int64)
"""For compiled code, where `int()` would leave a narrow or unsigned integer as it is."""


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper that only compiled code calls."""
    return cast(F, _helper(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Like `compiled`, for a small or hot helper that LLVM must inline."""
    return cast(F, _helper(function, forceinline=True))


def _helper(function: Callable[..., Any], **options: bool) -> Any:
    dispatcher = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(
        function
    )
    exact_template = dispatcher.get_call_template

    def widened_template(args: Any, keywords: Any) -> Any:
        # One copy serves every integer type and literal; each further copy is compile time.
        widened = [types.int64 if isinstance(arg, types.Integer) else arg for arg in args]
        return exact_template(tuple(map(types.unliteral, widened)), keywords)

    dispatcher.get_call_template = widened_template
    return dispatcher


class _Announcement(event.Listener):  # type: ignore[misc]
    """Says why the first launch is slow, if Numba finds nothing in its cache."""

    def __init__(self, what: str, cached: bool) -> None:
        again = "set NUMBA_CACHE_DIR to a folder that you can write to, and it is done only once"
        sequel = "this is done once and cached" if cached else again
        self.pending = f"compiling {what} for this processor; {sequel}"

    def on_start(self, _: Any) -> None:
        if self.pending:
            cache.say(self.pending)
            self.pending = ""

    def on_end(self, _: Any) -> None:
        pass


class EntryPoint:
    """A function of one struct's address, compiled on first use and cached on disk.

    Numba's cache watches only the defining file, so the cache's name carries a digest of
    `sources`: the files and folders of gpusim that the function's helpers live in.
    """

    def __init__(self, function: Callable[[int], int], what: str, sources: tuple[str, ...]) -> None:
        self._function, self._what = function, what
        self._digest = cache.digest("native", *sources)  # now, before the files can be replaced
        self._lock = threading.Lock()
        self._native: Any = None

    def _load(self) -> Any:
        with self._lock:
            if self._native is None:
                function = self._function
                function.__qualname__ = cache.name_for(function, self._digest)
                with (
                    cache.turn_to_compile(function, self._what) as cached,
                    event.install_listener("numba:run_pass", _Announcement(self._what, cached)),
                ):
                    self._native = numba.cfunc("int64(int64)", cache=cached, **_OPTIONS)(function)
        return self._native

    @property
    def address(self) -> int:
        """For `call_entry`. Numba would otherwise compile a callee again inside each caller."""
        return int(self._load().address)

    def __call__(self, address: int) -> int:
        return int(self._load().ctypes(address))


def entry_point(what: str, *sources: str) -> Callable[[Callable[[int], int]], EntryPoint]:
    return lambda function: EntryPoint(function, what, sources)


def emitted(emit: Callable[..., Any]) -> Callable[..., int]:
    """Make a compiled function of `emit(builder, ...)`, which writes its LLVM instructions.

    Integers arrive as 64-bit values, and arrays and structs as their addresses.
    """

    @functools.wraps(emit)
    def typer(typing: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            numbers = [arg if arg.type == _I64 else builder.ptrtoint(arg, _I64) for arg in args]
            result = emit(builder, *numbers)
            return _I64(0) if result is None else result

        numeric = types.Integer | types.Boolean
        return types.int64(*(types.int64 if isinstance(t, numeric) else t for t in given)), generate

    return cast(Callable[..., int], intrinsic(typer))


@emitted
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@emitted
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(0))


@emitted
def location(builder: Any, array: Any) -> Any:
    """The address of an array or a struct."""
    return array


@emitted
def prefetch(builder: Any, address: Any) -> None:
    """Ask the host for memory that will be read soon. It never faults."""
    word, pointer = ir.IntType(32), cgutils.voidptr_t
    prototype = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    to_read, to_keep, as_data = word(0), word(3), word(1)
    builder.call(function, [builder.inttoptr(address, pointer), to_read, to_keep, as_data])


@emitted
def call_entry(builder: Any, entry: Any, struct: Any) -> Any:
    """Call the `EntryPoint` with this address."""
    return builder.call(
        builder.inttoptr(entry, ir.FunctionType(_I64, [_I64]).as_pointer()), [struct]
    )
