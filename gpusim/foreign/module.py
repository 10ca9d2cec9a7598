"""`load_ptx` and `load_cuda`, and the module that they give."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from gpusim.errors import CompileError, LaunchError, UnknownNameError

if TYPE_CHECKING:
    from gpusim.foreign.kernel import PtxKernel
    from gpusim.ptx.syntax import Unit

AnyPath = str | PathLike[str]


def read_text(path: AnyPath) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _choose[Symbol](name: str, symbols: Mapping[str, Symbol], what: str, file: str) -> Symbol:
    from gpusim.ptx import names

    found = names.matching(str(name), symbols)
    if len(found) == 1:
        return symbols[found[0]]
    if found:
        listed = "; ".join(map(names.readable, found))
        raise LaunchError(f"{name} could be any of these in {file}, so give more of it: {listed}")
    known = list(map(names.qualified, symbols))
    listed = ", ".join(difflib.get_close_matches(str(name), known, 20, 0)) or "none"
    advice = f". To use a template, load it with instantiate=[{name!r}]" * ("<" in str(name))
    raise UnknownNameError(f"{file} has no {what} {name}; it has {listed}{advice}")


class Module(Mapping[str, "PtxKernel"]):
    """Kernels by name. Looking one up loads it, and refuses it if it cannot be run."""

    def __init__(self, units: list[Unit]) -> None:
        from gpusim.ptx.symbols import Linked
        from gpusim.ptx.syntax import Routine

        self.linked, self.file = Linked(units), units[0].file
        self._routines = {
            name: (symbol, unit)
            for unit in units
            for name, symbol in unit.symbols.items()
            if isinstance(symbol, Routine) and symbol.is_kernel and symbol.body is not None
        }
        self._loaded: dict[str, PtxKernel] = {}

    def __getitem__(self, name: str) -> PtxKernel:
        from gpusim.foreign.kernel import PtxKernel
        from gpusim.ptx.translate import Entry

        routine, unit = _choose(name, self._routines, "kernel", self.file)
        if routine.name not in self._loaded:
            self._loaded[routine.name] = PtxKernel(Entry(self.linked, routine, unit))
        return self._loaded[routine.name]

    def __iter__(self) -> Iterator[str]:
        """The shortest of the two forms that tells each kernel from the others."""
        from gpusim.ptx import names

        for symbol in self._routines:
            is_unique = names.matching(names.qualified(symbol), self._routines) == [symbol]
            yield names.qualified(symbol) if is_unique else names.readable(symbol)

    def __contains__(self, name: object) -> bool:
        from gpusim.ptx import names

        return bool(names.matching(str(name), self._routines))

    def __len__(self) -> int:
        return len(self._routines)

    def __repr__(self) -> str:
        return f"<module {self.file}: {', '.join(self)}>"

    def variable(self, name: str, dtype: Any = None) -> NDArray[Any]:
        """The memory of a `__device__` or `__constant__` variable, which lasts between launches.

        PTX declares most arrays as bytes, so give their `dtype`.
        """
        from gpusim.ptx.syntax import Declaration

        declared = {
            key: (symbol, unit)
            for unit in self.linked.units
            for key, symbol in unit.symbols.items()
            if isinstance(symbol, Declaration) and {"global", "const"} & symbol.attributes.keys()
            if "extern" not in symbol.attributes
        }
        variable = self.linked.variable(*_choose(name, declared, "variable", self.file))
        assert variable.data is not None
        try:
            return variable.data.view(dtype or variable.dtype)
        except (TypeError, ValueError) as error:
            raise LaunchError(
                f"the {variable.size} bytes of {name} are not {dtype}: {error}"
            ) from None


def from_texts(texts: Iterable[tuple[str, str]]) -> Module:
    """Link PTX texts, each with the name of its file."""
    from gpusim.ptx.parse import parse

    module = Module([parse(text, file) for text, file in texts])
    if len(module) == 1:
        module[next(iter(module))]
    return module


def load_ptx(path: AnyPath, *linked: AnyPath) -> Module:
    """The kernels of a PTX file. Any `linked` files define what it declares as extern."""
    if isinstance(path, str) and "\n" in path:
        raise CompileError("load_ptx takes the path of a file; write the text to one first")
    return from_texts((read_text(each), str(Path(each).absolute())) for each in (path, *linked))


def load_cuda(
    path: AnyPath,
    include: Iterable[AnyPath] | AnyPath = (),
    *,
    defines: Mapping[str, object] | None = None,
    instantiate: Iterable[str] | str = (),
    options: Iterable[str] | str = (),
    compiler: str | None = None,
) -> Module:
    """Compile a CUDA C++ file with line information, and load it.

    `instantiate` names template kernels that the file itself does not use, as in `"k<float, 4>"`.
    `compiler` is "nvcc" or "nvrtc"; by default nvcc, if it is installed.
    """
    from gpusim.foreign import compilers

    def listed(given: Any) -> list[Any]:
        return [given] if isinstance(given, str | PathLike) else list(given)

    source, folders = Path(path).absolute(), [Path(each).absolute() for each in listed(include)]
    request = compilers.Request(
        source, read_text(path), folders, defines or {}, listed(instantiate), listed(options)
    )
    return from_texts([(compilers.to_ptx(request, compiler), f"the PTX of {source}")])
