"""What Numba compiled for one list of types: its PTX, its shared arrays and its arguments."""

from __future__ import annotations

import ctypes
import functools
import inspect
import linecache
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.cuda import toolkit
from gpusim.errors import CompileError, LaunchError
from gpusim.foreign import packing
from gpusim.foreign.module import Module
from gpusim.foreign.numba_device import CONTEXT
from gpusim.foreign.packing import Fields
from gpusim.ir.types import ALL
from gpusim.launch import arguments
from gpusim.ptx.parse import parse
from gpusim.ptx.symbols import Variable

dispatcher, types = toolkit.part("dispatcher"), toolkit.part("types")
_errors = toolkit.part("core.errors")
_as_dtype = toolkit.part("np.numpy_support").as_dtype


@functools.lru_cache(maxsize=256)
def _compile_cuda(source: str, name: str) -> str:
    """With the headers that Numba would use. Its own way to NVRTC asks the driver's version."""
    nvrtc = toolkit.part("cudadrv.nvrtc")
    home, version = Path(dispatcher.__file__).parent, nvrtc._get_nvrtc_version()[0]
    extra = toolkit.part("core.config").CUDA_NVRTC_EXTRA_SEARCH_PATHS.split(":")
    folders = [home / "include" / str(version), home / "memory_management", *filter(None, extra)]
    flags = ["-arch=sm_90", "-rdc=true", *(f"-I{folder}" for folder in folders)]
    ptx, log = toolkit.compile_cuda(source, flags, [])
    if ptx is None:
        raise CompileError(f"NVRTC could not compile {name}:\n{log}")
    return ptx


def _texts(overload: Any) -> Iterator[tuple[str, str]]:
    """The kernel's PTX, and that of all that it is linked with: half precision is done so."""
    library, name = overload._codelibrary, overload.py_func.__name__
    yield from ((text, f"the PTX of {name}") for text in library.get_asm_strs())
    for file in sorted(library._linking_files, key=lambda each: str(getattr(each, "name", each))):
        code = toolkit.part("cudadrv.linkable_code").LinkableCode.from_path_or_obj(file)
        data = code.data.decode() if isinstance(code.data, bytes) else code.data
        if code.kind == "cu":
            yield _compile_cuda(data, code.name), f"the PTX of {code.name}"
        elif isinstance(code, toolkit.part("cudadrv.linkable_code").PTXSource):
            yield data, code.name
        else:
            raise CompileError(f"{name} is linked with {code.name}; only .cu and .ptx can be run")
    if overload.cooperative:
        yield (
            resources.files("gpusim.foreign").joinpath("grid_sync.ptx").read_text(),
            "grid_sync.ptx",
        )


def _describe_shared_arrays(overload: Any, variables: list[Variable]) -> None:
    """Numba numbers them in the order of the source, and leaves out those that are unused."""
    typed, declared = overload._type_annotation, []
    for call, signature in typed.calltypes.items():
        function = getattr(call, "op", "") == "call" and typed.typemap[call.func.name]
        if getattr(function, "typing_key", None) is toolkit.part("stubs").shared.array:
            shape = signature.args[0]
            extents = tuple(n.literal_value for n in getattr(shape, "types", [shape]))
            with suppress(_errors.NumbaError, NotImplementedError):  # a type that NumPy lacks
                dtype = _as_dtype(signature.return_type.dtype)
                declared.append((call.loc.line, call.loc.filename, extents, dtype))
    declared.sort(key=lambda each: each[0])
    variables.sort(key=lambda each: [int(digits) for digits in re.findall(r"\d+", each.name)])
    for variable in variables:
        variable.name = "a shared array"
        for line, file, extents, dtype in declared:
            if math.prod(extents) * dtype.itemsize == variable.size:
                assigned = re.match(r"\s*(\w+)\s*=", linecache.getline(file, line))
                variable.name = assigned[1] if assigned else variable.name
                variable.extents, variable.element = extents, dtype if dtype in ALL else None
                declared.remove((line, file, extents, dtype))
                break


def record_as_array(record: np.void) -> NDArray[Any]:
    """NumPy gives a record's memory only for reading, though it may be an array's element."""
    address = np.frombuffer(record.data, np.uint8).ctypes.data
    data: Any = (ctypes.c_uint8 * record.itemsize).from_address(address)
    return np.ndarray((), record.dtype, data if record.flags.writeable else record.data)


def _on_host(name: str, value: Any) -> Any:
    """An array or a record of any kind as a NumPy array of the same memory."""
    if isinstance(value, np.ndarray):
        return value if hasattr(value, "mask") else np.asarray(value)
    if isinstance(value, np.void):
        return record_as_array(value)
    if interface := getattr(value, "__cuda_array_interface__", None):
        dtype = getattr(value, "dtype", interface["typestr"])
        return CONTEXT.view(
            interface["data"][0],
            interface["shape"],
            getattr(value, "strides", interface.get("strides")),
            dtype,
        )
    return arguments.as_array(name, value)


def _name_in(function: Callable[..., Any], captured: Any) -> str:
    known = inspect.getclosurevars(function)
    names = (
        name for name, value in {**known.globals, **known.nonlocals}.items() if value is captured
    )
    return next(names, "a captured array")


def _words(*numbers: int) -> list[Fields]:
    return [Fields(number.to_bytes(8, "little", signed=True), 8) for number in numbers]


class Overload:
    """Numba's kernel for one list of types, loaded."""

    def __init__(self, overload: Any) -> None:
        self.numba, function = overload, overload.py_func
        self.module = Module([parse(*each) for each in _texts(overload)])
        for captured in overload._codelibrary.referenced_objects.values():
            if getattr(captured, "__cuda_array_interface__", None):
                name = _name_in(function, captured)
                self.module.linked.adopt(name, packing.bytes_of(name, _on_host(name, captured)))
        self.kernel = self.module[overload.entry_name]
        self.kernel.name = function.__name__
        self.names = list(arguments.signature_of(function).parameters)
        shared = [each for each in self.kernel.entry.code.variables if each.space == "shared"]
        _describe_shared_arrays(overload, shared)

    def parts(self, name: str, kind: Any, value: Any, place: Callable[[Any], Any]) -> list[Fields]:
        """An argument as Numba's calling convention spreads it. `place` gives an array's memory."""
        for extension in reversed(self.numba.extensions):
            kind, value = extension.prepare_args(kind, value, stream=0, retr=[])
        if isinstance(kind, types.Array | types.Record):
            array = _on_host(name, place(value))
            address = packing.pointer(name, array)
            if isinstance(kind, types.Record):
                return [address]
            sizes = _words(*array.shape, *array.strides)
            return [*_words(0, 0, array.size, array.itemsize), address, *sizes]
        if isinstance(kind, types.BaseTuple):
            members = enumerate(zip(kind, value, strict=True))
            return [p for i, member in members for p in self.parts(f"{name}[{i}]", *member, place)]
        if isinstance(kind, types.EnumMember):
            return self.parts(name, kind.dtype, value.value, place)
        if isinstance(kind, types.CPointer):
            return [packing.pointer(name, CONTEXT.rest_of_allocation(int(value)))]
        if isinstance(kind, types.Integer):
            if not isinstance(value, int | np.integer | np.bool_):
                raise LaunchError(f"{name} is declared as {kind}, and is given {value!r}")
            return [
                Fields((int(value) % (1 << kind.bitwidth)).to_bytes(kind.bitwidth // 8, "little"))
            ]
        if isinstance(kind, types.Complex):
            return [
                p
                for x in (value.real, value.imag)
                for p in self.parts(name, kind.underlying_float, x, place)
            ]
        if not isinstance(kind, types.Float | types.Boolean | types.NPDatetime | types.NPTimedelta):
            raise LaunchError(f"{name} is a {kind}, which numba.cuda cannot pass to a kernel")
        return [Fields(np.array(value, _as_dtype(kind)).tobytes())]

    def raise_exception(self) -> None:
        """With `debug=True`, a thread's exception is raised on the host, as Numba raises it."""
        if not self.numba.debug:
            return
        flag = self.module.variable(f"{self.numba.entry_name}__errcode__", np.int32)
        code, flag[0] = int(flag[0]), 0
        if code:
            kind, args, location = self.numba.call_helper.get_exception(code)
            args = args or ()
            where = "In function {!r}, file {}, line {}, ".format(*location) if location else ""
            for name in ("tid", "ctaid"):
                symbols = (f"{self.numba.entry_name}__{name}{axis}__" for axis in "zyx")
                where += f"{name}={[int(self.module.variable(each)[0]) for each in symbols]} "
            raise kind(f"{where.strip()}: {args[0]}" if args else where.strip(), *args[1:])


def loaded(overload: Any) -> Overload:
    if "simulated" not in vars(overload):
        overload.simulated = Overload(overload)
    result: Overload = overload.simulated
    return result
