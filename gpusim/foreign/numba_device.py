"""The simulated machine as numba-cuda's driver layer expects a GPU to be.

Its memory is the host's, so Numba's own device arrays work on it as they are. All work is done at
once, in the order in which it is asked for, which is one of the orders that streams allow.
"""

from __future__ import annotations

import ctypes
import itertools
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.cuda import toolkit
from gpusim.errors import LaunchError
from gpusim.launch.watchers import machine_for

driver, devices = toolkit.part("cudadrv.driver"), toolkit.part("cudadrv.devices")

CAPABILITY = (9, 0)
_MEMORY_BYTES = 80 << 30  # that it says it has
_MISSING = object()


@contextmanager
def replaced(owner: Any, **members: Any) -> Iterator[None]:
    """Only `owner`'s own attributes are looked at: asking Numba's driver for one would load it."""
    saved = {name: vars(owner).get(name, _MISSING) for name in members}
    for name, member in members.items():
        setattr(owner, name, member)
    try:
        yield
    finally:
        for name, member in saved.items():
            delattr(owner, name) if member is _MISSING else setattr(owner, name, member)


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _milliseconds(start: int, end: int) -> float:
    return (end - start) / 1e6


class Stream(driver.Stream):  # type: ignore[misc, name-defined]
    def add_callback(self, callback: Callable[[Any, int, Any], None], arg: Any = None) -> None:
        callback(self, 0, arg)


class Event:
    """Its handle is the nanoseconds of all the launches before it was recorded."""

    def __init__(self, context: Context) -> None:
        self.context, self.handle = context, 0

    def record(self, stream: Any = 0) -> None:
        self.handle = self.context.nanoseconds

    def elapsed_time(self, later: Event) -> float:
        return _milliseconds(self.handle, later.handle)

    def query(self) -> bool:
        return True

    synchronize = wait = _nothing


class Device:
    id, compute_capability = 0, CAPABILITY
    uuid = "GPU-00000000-0000-0000-0000-000000000000"
    supports_float16 = supports_bfloat16 = supports_fp8 = True

    def __init__(self, context: Context) -> None:
        self.context = context

    def get_primary_context(self) -> Context:
        return self.context

    @property
    def name(self) -> str:
        return f"gpusim {machine_for(None).name}"

    def __getattr__(self, name: str) -> int:
        machine = machine_for(None)
        limits, unit = machine.limits, machine.multiprocessor
        attributes = {
            "MULTIPROCESSOR_COUNT": machine.multiprocessors,
            "WARP_SIZE": machine.warp_size,
            "CLOCK_RATE": int(1000 * machine.clock_mhz),
            "L2_CACHE_SIZE": machine.l2.bytes,
            "MAX_THREADS_PER_BLOCK": limits.threads_per_block,
            "MAX_THREADS_PER_MULTIPROCESSOR": unit.warps * machine.warp_size,
            "MAX_THREADS_PER_MULTI_PROCESSOR": unit.warps * machine.warp_size,
            "MAX_REGISTERS_PER_BLOCK": unit.registers,
            "MAX_REGISTERS_PER_MULTIPROCESSOR": unit.registers,
            "MAX_SHARED_MEMORY_PER_BLOCK": min(48 << 10, limits.shared_bytes_per_block),
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": limits.shared_bytes_per_block,
            "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": unit.shared_bytes,
            "TOTAL_CONSTANT_MEMORY": 64 << 10,
            **{f"MAX_BLOCK_DIM_{a}": most for a, most in zip("XYZ", limits.block, strict=True)},
            **{f"MAX_GRID_DIM_{a}": most for a, most in zip("XYZ", limits.grid, strict=True)},
            "COMPUTE_CAPABILITY_MAJOR": CAPABILITY[0],
            "COMPUTE_CAPABILITY_MINOR": CAPABILITY[1],
            "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2,
            **dict.fromkeys(("COOPERATIVE_LAUNCH", "CAN_MAP_HOST_MEMORY", "MANAGED_MEMORY"), 1),
            **dict.fromkeys(
                ("KERNEL_EXEC_TIMEOUT", "TCC_DRIVER", "PCI_BUS_ID", "PCI_DEVICE_ID"), 0
            ),
        }
        if name not in attributes:
            raise AttributeError(f"the simulated device has no attribute {name}")
        return attributes[name]

    reset = _nothing


class Context:
    def __init__(self) -> None:
        self.device, self.nanoseconds = Device(self), 0
        self.deallocations, self.memory_manager = list[Any](), self  # nothing waits to be freed
        self.allocations: weakref.WeakValueDictionary[int, NDArray[np.uint8]]
        self.allocations = weakref.WeakValueDictionary()
        self._streams = itertools.count(16)

    def _own(self, kind: Any, data: NDArray[np.uint8]) -> Any:
        self.allocations[data.ctypes.data] = data
        return kind(self, driver.binding.CUdeviceptr(data.ctypes.data), data.size, owner=data)

    def memalloc(self, size: int) -> Any:
        return self._own(driver.MemoryPointer, np.zeros(size, np.uint8))

    def memallocmanaged(self, size: int, *_: Any, **__: Any) -> Any:
        memory = self._own(driver.ManagedMemory, np.zeros(size, np.uint8))
        return driver.ManagedOwnedPointer(memory)

    memhostalloc = memallocmanaged

    def mempin(self, owner: NDArray[Any], address: int, size: int, mapped: bool = False) -> Any:
        return self._own(driver.MemoryPointer, owner.reshape(-1, order="A").view(np.uint8))

    def _find(self, address: int) -> tuple[NDArray[np.uint8], int]:
        """The allocation that holds an address, and the offset there."""
        for start in (address,) if address in self.allocations else list(self.allocations):
            data = self.allocations.get(start)
            if data is not None and start <= address < start + data.size:
                return data, address - start
        raise LaunchError("an argument is not in the simulated device's memory; use cuda.to_device")

    def view(self, address: int, shape: Any, strides: Any, dtype: Any) -> NDArray[Any]:
        """The elements of a device array."""
        if not address:
            return np.zeros(shape, dtype)
        return np.ndarray(shape, dtype, *self._find(address), strides)

    def rest_of_allocation(self, address: int) -> NDArray[np.uint8]:
        data, offset = self._find(address)
        return data[offset:]

    def get_memory_info(self) -> Any:
        used = sum(data.size for data in self.allocations.values())
        return driver.MemoryInfo(_MEMORY_BYTES - used, _MEMORY_BYTES)

    def create_stream(self) -> Stream:
        return Stream(next(self._streams))

    def create_external_stream(self, handle: int) -> Stream:
        return Stream(handle, external=True)

    def get_default_stream(self) -> Stream:
        return Stream(0)

    get_legacy_default_stream = get_per_thread_default_stream = get_default_stream

    def create_event(self, timing: bool = True) -> Event:
        return Event(self)

    def defer_cleanup(self) -> AbstractContextManager[None]:
        return nullcontext()

    def get_active_blocks_per_multiprocessor(self, function: Any, threads: int, size: int) -> int:
        needs = (function.attrs.regs, function.attrs.shared + size)
        return machine_for(None).occupancy(threads, *needs).blocks_per_multiprocessor

    def get_max_potential_block_size(
        self, func: Any, b2d_func: Any, memsize: int, blocksizelimit: int
    ) -> tuple[int, int]:
        """The largest block that fills a multiprocessor best."""
        sizes = range(min(blocksizelimit, func.attrs.maxthreads), 0, -32)
        blocks = {n: self.get_active_blocks_per_multiprocessor(func, n, memsize) for n in sizes}
        best = max(blocks, key=lambda threads: threads * blocks[threads])
        return blocks[best] * self.device.MULTIPROCESSOR_COUNT, best

    synchronize = reset = push = pop = _nothing


CONTEXT = Context()


def _context(number: Any = None) -> Context:
    if number not in (None, 0):
        raise LaunchError(f"the simulator is device 0, and there is no device {number}")
    return CONTEXT


def _copy(target: Any, source: Any, size: int, stream: Any = None) -> None:
    ctypes.memmove(int(target), int(source), size)


def _fill(target: Any, byte: int, size: int, stream: Any = None) -> None:
    ctypes.memset(int(target), byte, size)


@contextmanager
def present() -> Iterator[None]:
    """Numba finds this device, and compiles for it with line information."""
    dispatcher, gpus = toolkit.part("dispatcher"), [devices._DeviceContextManager(CONTEXT.device)]
    compile_cuda, nvrtc = dispatcher.compile_cuda, toolkit.part("cudadrv.nvrtc")

    def with_lines(*args: Any, **options: Any) -> Any:
        with warnings.catch_warnings():  # about lines that the user did not ask for
            warnings.simplefilter("ignore", toolkit.part("core.errors").NumbaDebugInfoWarning)
            return compile_cuda(*args, **options | {"lineinfo": not options.get("debug")})

    ways = itertools.product(("HtoD", "DtoH", "DtoD"), ("", "Async"))
    functions = {
        **{f"cuMemcpy{way}{when}": _copy for way, when in ways},
        **dict.fromkeys(("cuMemsetD8", "cuMemsetD8Async"), _fill),
        **dict.fromkeys(("cuStreamSynchronize", "cuProfilerStart", "cuProfilerStop"), _nothing),
        "get_device": lambda number=0: _context(number).device,
        "get_device_count": lambda: 1,
        "cuEventElapsedTime": _milliseconds,
        "get_version": nvrtc._get_nvrtc_version,
    }
    runtime = {"get_or_create_context": _context, "ensure_context": nullcontext, "reset": _nothing}
    with ExitStack() as stack:
        for owner, members in (
            (driver.driver, functions),
            (driver.Driver, {"is_available": True}),
            (driver, {"_to_core_stream": lambda stream: SimpleNamespace(handle=0)}),
            (devices._runtime, runtime),
            (devices._DeviceList, {"lst": gpus, "current": gpus[0]}),
            (dispatcher, {"compile_cuda": with_lines}),
            (dispatcher.CUDADispatcher, {"enable_caching": _nothing}),
        ):
            stack.enter_context(replaced(owner, **members))
        yield
