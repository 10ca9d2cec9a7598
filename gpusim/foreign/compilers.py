"""CUDA C++ to PTX, with nvcc or NVRTC."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpusim.errors import CompileError, Frame, NoDeviceError

_FLAGS = ("-arch=sm_90", "-lineinfo", "-std=c++17")
_FIRST_ERROR = re.compile(r"^(.+?)(?:\((\d+)\)|:(\d+):\d+): (?:\w+ )?error", re.MULTILINE)
_MOST_LOG = 4000  # characters


@dataclass(frozen=True)
class Request:
    source: Path
    text: str
    include: list[Path]
    defines: Mapping[str, object]
    instantiate: list[str]
    options: list[str]

    @property
    def flags(self) -> list[str]:
        """The user's option replaces a default of the same name."""
        given = {option.lstrip("-").partition("=")[0] for option in self.options}
        defaults = [flag for flag in _FLAGS if flag[1:].partition("=")[0] not in given]
        return [*defaults, *(f"-I{folder}" for folder in self.include), *self.options]

    @property
    def macros(self) -> str:
        return "".join(
            f"#define {name} {int(value) if isinstance(value, bool) else value}\n"
            for name, value in self.defines.items()
        )

    def failure(self, compiler: str, log: str) -> CompileError:
        found = _FIRST_ERROR.search(log)
        place = (Frame(found[1], int(found[2] or found[3]), ""),) if found else ()
        message = f"{compiler} could not compile {self.source.name}:\n{log.strip()[:_MOST_LOG]}"
        return CompileError(message, place)


def find_nvcc() -> str | None:
    homes = (os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH"))
    folders = [str(Path(home, "bin")) for home in (*homes, "/usr/local/cuda") if home]
    return shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(folders))


def _with_nvcc(request: Request) -> str:
    nvcc = find_nvcc()
    if nvcc is None:
        raise CompileError("nvcc is not on the PATH, nor in CUDA_HOME; install the CUDA toolkit")
    for folder in request.include:
        if set(str(folder)) & set('"$`,'):  # it splits lists at commas, and then calls a shell
            raise CompileError(f'nvcc cannot search {folder}, whose name has one of " $ ` ,')
    uses = (f"void* gpusim_use{i} = (void*){name};\n" for i, name in enumerate(request.instantiate))
    with tempfile.TemporaryDirectory() as scratch:
        unit, output = Path(scratch, "unit.cu"), Path(scratch, "unit.ptx")
        # The source is included, so that its name never reaches a command line.
        unit.write_bytes(
            os.fsencode(f'{request.macros}#include "{request.source}"\n{"".join(uses)}')
        )
        flags = ["-ptx", "--expt-relaxed-constexpr", *request.flags]
        command = [nvcc, *flags, str(unit), "-o", str(output)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode or not output.exists():
            raise request.failure("nvcc", done.stderr + done.stdout)
        return output.read_text(encoding="utf-8", errors="replace")


def _with_nvrtc(request: Request) -> str:
    try:
        from gpusim.cuda import toolkit
    except NoDeviceError as error:
        raise CompileError(f"compiling CUDA C++ needs nvcc or NVRTC, but {error.args[0]}") from None

    text = f'{request.macros}#line 1 "{request.source.as_posix()}"\n{request.text}\n'
    flags = [f"-I{request.source.parent}", *request.flags, "-default-device", "-device-int128"]
    ptx, log = toolkit.compile_cuda(text, flags, request.instantiate)
    if ptx is None:
        raise request.failure("NVRTC", log)
    return ptx


def to_ptx(request: Request, compiler: str | None) -> str:
    compilers = {"nvcc": _with_nvcc, "nvrtc": _with_nvrtc}
    if compiler not in (None, *compilers):
        raise CompileError(f'the compiler is "nvcc" or "nvrtc", not {compiler!r}')
    if set(str(request.source)) & set('"\n'):
        raise CompileError(f"C++ cannot name the file {request.source}; rename it")
    for folder in request.include:
        if not folder.is_dir():
            raise CompileError(f"there is no folder {folder} to include from")
    return compilers[compiler or ("nvcc" if find_nvcc() else "nvrtc")](request)
