"""A `numba.cuda` kernel: Numba compiles it to PTX for the types that it is given, as on a GPU."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from gpusim.cuda import toolkit
from gpusim.driver.job import Job
from gpusim.errors import CompileError, Frame, LaunchError
from gpusim.foreign import numba_device
from gpusim.foreign.kernel import ForeignKernel
from gpusim.foreign.numba_overload import Overload, dispatcher, loaded
from gpusim.ir.nodes import Function
from gpusim.launch import arguments
from gpusim.launch.kernel import Invocation

_errors, _hints = toolkit.part("core.errors"), toolkit.part("args")


class NumbaKernel(ForeignKernel):
    """Arrays are changed in place, as by any other kernel."""

    wording: ClassVar[Mapping[str, str]] = {
        "gs.barrier()": "cuda.syncthreads()",
        "gs.sync_warp()": "cuda.syncwarp()",
        "gs.fence()": "cuda.threadfence()",
        "gs.atomic_add": "cuda.atomic.add",
    }

    def __init__(self, kernel: Any) -> None:
        if inspect.isfunction(kernel):
            kernel = toolkit.part("decorators").jit(kernel)
        if not isinstance(kernel, dispatcher.CUDADispatcher) or kernel.targetoptions.get("device"):
            raise LaunchError(
                f"from_numba takes a @cuda.jit kernel or its function, not {kernel!r}"
            )
        self.dispatcher, self.overloads = kernel, dict[Any, Overload]()
        self.describe(kernel.py_func)

    def __reduce__(self) -> tuple[Any, ...]:
        return NumbaKernel, (self.dispatcher,)

    def describe(self, function: Callable[..., Any]) -> None:
        code = function.__code__
        self.name, self.signature = function.__name__, arguments.signature_of(function)
        self.file, self.start = code.co_filename, Frame(code.co_filename, code.co_firstlineno, "")

    def overload(self, args: tuple[Any, ...]) -> Overload:
        kernel = self.dispatcher
        try:
            kinds = tuple(map(kernel.typeof_pyval, args))
        except (ValueError, _errors.NumbaError) as error:
            raise LaunchError(
                f"Numba has no type for an argument of {self.name}: {error}"
            ) from None
        if kinds not in self.overloads:
            with numba_device.present():
                self.overloads[kinds] = loaded(self._compile(kinds))
        return self.overloads[kinds]

    def _compile(self, kinds: tuple[Any, ...]) -> Any:
        """Apart from the dispatcher's own overloads, which may be in use on a real GPU."""
        kernel = self.dispatcher
        if not kernel._can_compile:
            declared = kernel.nopython_signatures
            chosen = kernel.typingctx.resolve_overload(kernel.py_func, declared, kinds, {})
            if chosen is None:
                raise LaunchError(f"{self.name} is declared for {declared}, and not for {kinds}")
            kinds = chosen.args
        try:
            return dispatcher._Kernel(kernel.py_func, kinds, **kernel.targetoptions)
        except _errors.NumbaError as error:
            cause = re.sub(r"\x1b\[\d+m", "", str(error))
            quoted = re.search(r'File "(.+)", line (\d+):', cause)
            where = (
                Frame(str(Path(quoted[1]).absolute()), int(quoted[2]), "") if quoted else self.start
            )
            raise CompileError(f"Numba could not compile {self.name}: {cause}", (where,)) from error

    def place(self, value: Any) -> Any:
        """The array that the kernel is to work on."""
        return value.value if isinstance(value, _hints.ArgHint) else value

    def prepare(self, call: Invocation) -> tuple[Job, Function]:
        bound = self.bound(call)
        given = tuple(arguments.as_array(name, value) for name, value in bound.arguments.items())
        self.current = overload = self.overload(given)
        each = zip(overload.names, overload.numba.argument_types, given, strict=True)
        parts = [part for argument in each for part in overload.parts(*argument, self.place)]
        return overload.kernel.job(parts, call)

    def finished(self) -> None:
        self.current.raise_exception()
