"""All that touches numba-cuda: compiling, which needs no GPU, and using the card.

Importing this module raises `NoDeviceError` where numba-cuda is missing or broken.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module, metadata
from typing import Any

import numpy as np

from gpusim.cuda.assembly import Register
from gpusim.cuda.image import Bytes
from gpusim.cuda.launches import Binary, CardLaunch
from gpusim.errors import DeviceError, NoDeviceError
from gpusim.machines.occupancy import round_up

_INSTALL = 'install the extra with pip install ".[cuda]", on Python 3.14'

try:
    _VERSION = metadata.version("numba-cuda")  # Numba's own, older `numba.cuda` will not do
    from cuda import pathfinder
    from cuda.bindings import driver, nvrtc, nvvm
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba import cuda
    from numba.cuda import types
    from numba.cuda.cudadrv.error import CudaSupportError, NvvmError, NvvmSupportError
    from numba.cuda.extending import intrinsic
except metadata.PackageNotFoundError:
    raise NoDeviceError(f"numba-cuda is not installed; {_INSTALL}") from None
except (ImportError, AttributeError) as error:
    raise NoDeviceError(f"numba-cuda cannot be imported ({error}); {_INSTALL}") from None

Capability = tuple[int, int]

_BLOCK_SIZE = re.compile(r"^\.maxntid (\d+).*$", re.MULTILINE)
_BLOCK_REGISTERS, _MOST_REGISTERS = 1 << 16, 255
_FILLS = 24  # about a millisecond's worth


def part(name: str) -> Any:
    """A module within numba-cuda, for the simulator to stand in for its GPU."""
    return import_module(f"numba.cuda.{name}")


def compile_cuda(source: str, flags: list[str], instances: list[str]) -> tuple[str | None, str]:
    """The PTX that NVRTC makes of CUDA C++, or None; and its log."""
    homes = (pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    options = [*flags, *(f"-I{home}" for home in homes if home)]
    _, program = nvrtc.nvrtcCreateProgram(os.fsencode(source), b"unit.cu", 0, [], [])
    try:
        for name in instances:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(os.fsencode, options)])
        texts = []
        for what in ("PTX", "ProgramLog"):
            data = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1] or 1)
            getattr(nvrtc, f"nvrtcGet{what}")(program, data)
            texts.append(data.rstrip(b"\0").decode(errors="replace"))
        return texts[0] if status == nvrtc.nvrtcResult.NVRTC_SUCCESS else None, texts[1]
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_ptx(
    name: str,
    write: Callable[[Any, list[Register]], None],
    parameters: int,
    threads: int,
    capability: Capability,
) -> str:
    """A kernel of 64-bit `parameters`, whose body `write(builder, parameters)` writes."""

    def body(_: Any, words: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
            write(builder, [builder.extract_value(args[0], i) for i in range(parameters)])

        return types.void(words), generate

    run_body = intrinsic(body)

    def kernel(words: Any) -> None:
        run_body(words)

    kernel.__name__ = kernel.__qualname__ = re.sub(r"\W", "_", name, flags=re.ASCII)
    signature = types.void(types.UniTuple(types.uint64, parameters))
    try:
        return str(cuda.compile_ptx(kernel, signature, cc=capability, launch_bounds=threads)[0])
    except NvvmSupportError as error:
        raise NoDeviceError(f"numba-cuda has no compiler ({error}); {_INSTALL}") from None
    except (NvvmError, nvvm.nvvmError) as error:
        raise DeviceError(f"numba-cuda could not compile {name}: {error}") from None


def _link(ptx: str, target: str) -> tuple[bytes, int]:
    """The machine code, and its registers."""
    options = LinkerOptions(arch=target, ptxas_options="-v")
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    cubin = bytes(linker.link("cubin").code)
    counts = re.findall(r"[Uu]sed (\d+) registers", linker.get_info_log())
    return cubin, max(map(int, counts), default=_MOST_REGISTERS)


def assemble(name: str, ptx: str, capability: Capability) -> Binary:
    """Told the block's size, the assembler would spend all the registers that a block can have.

    So it is told only if its own choice, which is what nvcc's would be, does not fit.
    """
    target = "sm_{}{}".format(*capability)
    (threads,) = _BLOCK_SIZE.findall(ptx)
    try:
        cubin, registers = _link(_BLOCK_SIZE.sub("", ptx), target)
        if round_up(registers, 8) * round_up(int(threads), 128) > _BLOCK_REGISTERS:
            cubin, _ = _link(ptx, target)
    except Exception as error:  # its class depends on which linker is installed
        raise DeviceError(
            f"{name} could not be assembled for {target}; bfloat16, fp8 and stmatrix need sm_90. "
            f"The assembler says: {error}"
        ) from None
    return Binary(re.findall(r"\.entry (\w+)", ptx)[0], cubin)


def _call(function: Any, *args: Any) -> Any:
    """A function of the driver. Returns its result, if it has one."""
    status, *results = function(*args)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"the GPU's driver answered {function.__name__} with {status.name}")
    return results[0] if results else None


@dataclass
class Loaded:
    """A launch whose code and data are on the card."""

    launch: CardLaunch
    function: Any
    address: int

    def start(self) -> None:
        launch = self.launch
        words = [
            p + self.address * (i in launch.addresses) for i, p in enumerate(launch.parameters)
        ]
        values = np.array(words, np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(words), dtype=np.uint64)
        shape = (*launch.grid, *launch.block, launch.shared_bytes)
        _call(driver.cuLaunchKernel, self.function, *shape, 0, pointers.ctypes.data, 0)

    def read(self) -> Bytes:
        data = np.empty_like(self.launch.data)
        _call(driver.cuMemcpyDtoH, data.ctypes.data, self.address, data.size)
        return data


class Card:
    """The GPU that numba-cuda has selected."""

    def __init__(self) -> None:
        device = cuda.current_context().device
        self.name = os.fsdecode(device.name)
        self.capability: Capability = tuple(device.compute_capability)
        self.most_shared_bytes = int(device.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        self.largest_grid = (device.MAX_GRID_DIM_X, device.MAX_GRID_DIM_Y, device.MAX_GRID_DIM_Z)
        self.versions = {
            "compute capability": "{}.{}".format(*self.capability),
            "CUDA driver": "{}.{}".format(*divmod(_call(driver.cuDriverGetVersion) // 10, 100)),
            "numba-cuda": _VERSION,
        }
        self._filler_bytes = 2 * int(device.L2_CACHE_SIZE)

    @cached_property
    def _filler(self) -> Any:
        """Never freed, because the driver would clear it while later launches are being timed."""
        return _call(driver.cuMemAlloc, self._filler_bytes)

    def attribute(self, name: str) -> int:
        """By the driver's name for it, such as "L2_CACHE_SIZE"."""
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call(driver.cuDeviceGetAttribute, which, _call(driver.cuCtxGetDevice)))

    @contextmanager
    def load(self, launch: CardLaunch) -> Iterator[Loaded]:
        with ExitStack() as stack:
            cuda.current_context()  # for this thread
            address = int(_call(driver.cuMemAlloc, launch.data.size))
            stack.callback(driver.cuMemFree, address)
            module = _call(driver.cuModuleLoadData, launch.binary.cubin)
            stack.callback(driver.cuModuleUnload, module)
            function = _call(driver.cuModuleGetFunction, module, launch.binary.entry.encode())
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call(driver.cuFuncSetAttribute, function, limit, launch.shared_bytes)
            _call(driver.cuMemcpyHtoD, address, launch.data.ctypes.data, launch.data.size)
            yield Loaded(launch, function, address)

    def time(self, start: Callable[[], None]) -> float:
        """The microseconds of the work that `start` queues.

        Filling a buffer first evicts the data from the cache, and keeps the card busy for as long
        as the host takes to queue the rest.
        """
        with ExitStack() as stack:
            before, after = (_call(driver.cuEventCreate, 0) for _ in range(2))
            for event in (before, after):
                stack.callback(driver.cuEventDestroy, event)
            for _ in range(_FILLS):
                _call(driver.cuMemsetD8Async, self._filler, 0, self._filler_bytes, 0)
            _call(driver.cuEventRecord, before, 0)
            start()
            _call(driver.cuEventRecord, after, 0)
            _call(driver.cuEventSynchronize, after)
            return 1000 * float(_call(driver.cuEventElapsedTime, before, after))

    def copy(self, target: int, source: int, size: int) -> None:
        """Queue the driver's own copy within the card, which is the measure of any other."""
        _call(driver.cuMemcpyDtoDAsync, target, source, size, 0)

    def run(self, launch: CardLaunch) -> tuple[Bytes, float]:
        """Device memory afterwards, and the microseconds."""
        with self.load(launch) as loaded:
            microseconds = self.time(loaded.start)
            return loaded.read(), microseconds


@cache
def open_card() -> Card:
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0":
        raise NoDeviceError("NUMBA_ENABLE_CUDASIM hides the GPU from numba-cuda; unset it")
    try:
        return Card()
    except (CudaSupportError, IndexError) as error:
        cause = " ".join(str(cuda.cuda_error() or error).split())
        raise NoDeviceError(f"there is no NVIDIA GPU to use: {cause}") from None
