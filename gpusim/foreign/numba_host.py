"""Runs the launches of an unmodified `numba.cuda` program."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.cuda import toolkit
from gpusim.errors import NoDeviceError
from gpusim.foreign import numba_device
from gpusim.foreign.numba_device import CONTEXT, replaced
from gpusim.foreign.numba_kernel import NumbaKernel
from gpusim.foreign.numba_overload import Overload, dispatcher, loaded, record_as_array
from gpusim.launch.watchers import machine_for
from gpusim.ptx.regions import Shape

_hints = toolkit.part("args")


class _Launch(NumbaKernel):
    """One launch of an overload that Numba has chosen. As on a GPU, it copies the host's arrays."""

    def __init__(self, overload: Any) -> None:
        self.current = loaded(overload)
        self.copies: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self.describe(overload.py_func)

    def overload(self, args: tuple[Any, ...]) -> Overload:
        return self.current

    def place(self, value: Any) -> Any:
        host = super().place(value)
        if isinstance(host, np.void):
            host = record_as_array(host)
        if not isinstance(host, np.ndarray) or hasattr(host, "gpu_data"):
            return host
        copy = host.copy(order="K")
        if host.flags.writeable and not isinstance(value, _hints.In):
            self.copies.append((host, copy))
        return copy


def _attributes(overload: Any) -> Any:
    """What Numba asks a loaded function."""
    kernel = loaded(overload).kernel
    entry, most = kernel.entry, machine_for(None).limits.threads_per_block
    program = kernel.compiled(Shape((most, 1, 1), 0, (), entry.variables))[1]
    return SimpleNamespace(
        attrs=SimpleNamespace(
            regs=program.registers,
            shared=program.shared_bytes,
            local=program.local_bytes,
            const=sum(each.size for each in entry.variables if each.space == "const"),
            maxthreads=int(np.prod(entry.routine.attributes.get("maxntid", most))),
        )
    )


def _no_card() -> None:
    raise NoDeviceError("numba.cuda is running on the simulator; run this with python instead")


@contextmanager
def attached(check: bool, timing: bool) -> Iterator[None]:
    def bind(overload: Any) -> None:
        overload._codelibrary.get_cufunc = lambda: _attributes(overload)

    def launch(
        overload: Any, args: Any, grid: Any, block: Any, stream: Any = 0, sharedmem: int = 0
    ) -> None:
        kernel = _Launch(overload)
        run = kernel[grid, block](*args, shared_bytes=sharedmem, check=check, timing=timing)
        for host, copy in kernel.copies:
            host[...] = copy
        CONTEXT.nanoseconds += round(1000 * (run.cycles or 0) / run.machine.clock_mhz)

    with (
        numba_device.present(),
        replaced(dispatcher._Kernel, bind=bind, launch=launch),
        replaced(toolkit, open_card=_no_card),
    ):
        yield
