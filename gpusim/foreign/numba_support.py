"""The ways in for `numba.cuda` kernels. Importing this does not import numba-cuda."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from gpusim.errors import LaunchError, NoDeviceError
from gpusim.launch.kernel import Kernel

_TARGET = "numba.cuda"


def _require_compiler() -> None:
    refusal = "numba.cuda kernels cannot be run"
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0":
        raise LaunchError(f"{refusal} while NUMBA_ENABLE_CUDASIM hides their compiler; unset it")
    try:
        importlib.import_module("gpusim.cuda.toolkit")
    except NoDeviceError as error:
        raise LaunchError(f"{refusal}: {error.args[0]}") from None


def from_numba(kernel: Any) -> Kernel:
    """A `@cuda.jit` kernel, or its plain function, compiled by Numba and run by the simulator."""
    _require_compiler()
    from gpusim.foreign.numba_kernel import NumbaKernel

    return NumbaKernel(kernel)


class _AfterImport:
    """A finder that finds nothing itself, and calls `action` once numba.cuda has been imported."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.action, self.searching = action, False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        # The back end imports it for the sake of a real card.
        if name != _TARGET or self.searching or "gpusim.cuda.toolkit" in sys.modules:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            self.loader, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self.loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.action()


@contextmanager
def simulated_numba(check: bool = True, timing: bool = True) -> Iterator[None]:
    """Within this, `numba.cuda` sees one GPU: the simulator. Programs need no change."""
    with ExitStack() as stack:

        def attach() -> None:
            _require_compiler()
            from gpusim.foreign.numba_host import attached

            stack.enter_context(attached(check, timing))

        if _TARGET in sys.modules:
            attach()
        else:
            finder: Any = _AfterImport(attach)
            sys.meta_path.insert(0, finder)
            stack.callback(sys.meta_path.remove, finder)
        yield
