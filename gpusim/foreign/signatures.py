"""What a kernel's symbol and source tell about its parameters."""

from __future__ import annotations

import linecache
import re
from dataclasses import dataclass

from gpusim.ir import types
from gpusim.ir.types import DType
from gpusim.ptx import names
from gpusim.ptx.symbols import Variable
from gpusim.ptx.translate import Entry

_LONGEST_HEADING = 6000  # characters
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_DECLARATOR = re.compile(r"(.*[\s*&])(\w+)\s*(\[.*\])?", re.DOTALL)
_QUALIFIERS = re.compile(r"\b(const|volatile|__restrict__|__restrict|__grid_constant__|std::)\b")
NUMBERS: dict[str, DType] = {
    "float": types.F32,
    "double": types.F64,
    "__half": types.F16,
    "half": types.F16,
    "__nv_bfloat16": types.BF16,
    "int": types.I32,
    "unsigned": types.U32,
    "unsigned int": types.U32,
    "size_t": types.U64,
    "nv_bfloat16": types.BF16,
    **dict.fromkeys(("long", "long long"), types.I64),
    **dict.fromkeys(("unsigned long", "unsigned long long"), types.U64),
    **{f"{dtype.name}_t": dtype for dtype in types.INTEGERS},
}
_VECTORS = {f"{name}{n}": NUMBERS[name] for name in ("float", "int") for n in (2, 3, 4)}


@dataclass(frozen=True)
class Formal:
    name: str
    declared: Variable
    offset: int  # among the bytes of all the parameters
    cpp_type: str = ""

    @property
    def is_pointer(self) -> bool:
        return self.cpp_type.endswith("*")

    @property
    def number(self) -> DType | None:
        """Its type, if that is known and is a number."""
        return NUMBERS.get(self.cpp_type)

    @property
    def component(self) -> DType | None:
        """The type of its members, if it is a vector such as `float4`."""
        return _VECTORS.get(self.cpp_type)

    def expected_instead_of(self, dtype: DType) -> DType | None:
        """The type that it points to, if an array of `dtype` can only be a slip.

        That is NumPy's default in place of a 4-byte type or the reverse, or another float in place
        of a 2-byte one. Other bits may be meant to be read anew.
        """
        wanted = (NUMBERS | _VECTORS).get(self.cpp_type[:-1].strip()) if self.is_pointer else None
        if wanted is None or dtype not in types.ALL or dtype == wanted:
            return None
        is_other_float = wanted in types.HALVES and dtype in types.FLOATS
        return wanted if is_other_float or {wanted.itemsize, dtype.itemsize} == {4, 8} else None


def source_around(entry: Entry) -> tuple[str, str]:
    """The kernel's file without its comments: up to the kernel's first line, and from there on."""
    file, first, _ = entry.source
    lines = linecache.getlines(file)
    before, after = (
        _COMMENT.sub(" ", "".join(x)) for x in (lines[: first - 1], lines[first - 1 :])
    )
    return before, after


def _in_source(entry: Entry) -> list[tuple[str, str]]:
    """The type and the name of each parameter, where the line information leads to them."""
    if entry.source is entry.origin:
        return []
    name = re.escape(names.plain(entry.routine.name))
    heading = source_around(entry)[1][:_LONGEST_HEADING]
    if not (found := re.search(rf"\b{name}\s*\((.*)", heading, re.DOTALL)):
        return []
    listed = names.split_outside_brackets(found[1], ")")[0]
    parts = (part.partition("=")[0].strip() for part in names.split_outside_brackets(listed, ","))
    matches = [_DECLARATOR.fullmatch(part) for part in parts]
    return [(each[1] + "*" * bool(each[3]), each[2]) if each else ("", "") for each in matches]


def formals(entry: Entry) -> list[Formal]:
    declared = entry.code.parameters
    written, mangled = _in_source(entry), names.parameter_types(entry.routine.name)
    written = written if len(written) == len(declared) else [("", "")] * len(declared)
    mangled = mangled if len(mangled) == len(declared) else [""] * len(declared)
    return [
        Formal(
            name or f"arg{index}",
            variable,
            entry.code.offsets[variable],
            " ".join(_QUALIFIERS.sub("", exact or spelt).split()),
        )
        for index, (variable, (spelt, name), exact) in enumerate(
            zip(declared, written, mangled, strict=True)
        )
    ]
