"""What a kernel's symbol and source tell about its parameters and shared arrays."""

from __future__ import annotations

import linecache
import math
import re
from dataclasses import dataclass

import numpy as np

from gpusim.ir import types
from gpusim.ir.types import DType
from gpusim.ptx import names
from gpusim.ptx.symbols import Variable
from gpusim.ptx.translate import Entry

_LINES_READ = 60
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_DECLARATOR = re.compile(r"(.*[\s*&])(\w+)\s*(\[.*\])?", re.DOTALL)
_QUALIFIERS = re.compile(r"\b(const|volatile|__restrict__|__restrict|__grid_constant__|std::)\b")
_NUMBERS: dict[str, DType] = {
    "float": types.F32,
    "double": types.F64,
    "__half": types.F16,
    "half": types.F16,
    "__nv_bfloat16": types.BF16,
    "int": types.I32,
    "unsigned": types.U32,
    "unsigned int": types.U32,
    "size_t": types.U64,
    **dict.fromkeys(("long", "long long"), types.I64),
    **dict.fromkeys(("unsigned long", "unsigned long long"), types.U64),
    **{f"{dtype.name}_t": dtype for dtype in types.INTEGERS},
}
_VECTORS = {f"{name}{count}": _NUMBERS[name] for name in ("float", "int") for count in (2, 3, 4)}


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
        return _NUMBERS.get(self.cpp_type)

    def mistakes(self, dtype: DType) -> DType | None:
        """The type that it points to, if this is NumPy's default in its place or the reverse."""
        wanted = (_NUMBERS | _VECTORS).get(self.cpp_type[:-1].strip()) if self.is_pointer else None
        is_number = np.issubdtype(dtype, np.integer) or np.issubdtype(dtype, np.floating)
        return (
            wanted if wanted and is_number and {wanted.itemsize, dtype.itemsize} == {4, 8} else None
        )


def _in_source(entry: Entry) -> list[tuple[str, str]]:
    """The type and the name of each parameter, where the line information leads to them."""
    file, first, _ = entry.source
    text = "".join(linecache.getline(file, first + line) for line in range(_LINES_READ))
    name = re.escape(names.plain(entry.routine.name))
    found = re.search(rf"\b{name}\s*\((.*)", _COMMENT.sub(" ", text), re.DOTALL)
    if not found or entry.source is entry.origin:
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


def _extent(expression: str, text: str) -> int:
    """A sum of products of numbers and of constants that are defined as numbers; or else 0."""

    def factor(word: str) -> int:
        definition = rf"\b{re.escape(word)}(?:[ \t]+|\s*=\s*)(\d{{1,9}})\s*[;,\n]"
        found = re.fullmatch(r"([0-9]{1,9})", word) or re.search(definition, text, re.ASCII)
        return int(found[1]) if found else 0

    terms = [
        math.prod(factor(word.strip()) for word in t.split("*")) for t in expression.split("+")
    ]
    return sum(terms) if all(terms) else 0


def describe_shared_arrays(entry: Entry) -> None:
    """PTX declares them as bytes. A declaration in the source counts if its size agrees."""
    arrays = [v for v in entry.code.variables if v.space == "shared" and v.type_name == "b8"]
    text = _COMMENT.sub(" ", "".join(linecache.getlines(entry.source.file))) if arrays else ""
    for array in arrays:
        pattern = rf"__shared__([^;]*?)\b{re.escape(array.name)}\s*((?:\[[^\];]+\]\s*)+)"
        for before, brackets in re.findall(pattern, text):
            extents = tuple(_extent(each, text) for each in re.findall(r"\[(.*?)\]", brackets))
            known = [_NUMBERS[word] for word in before.split() if word in _NUMBERS]
            dtype = known[0] if known else None
            itemsize = dtype.itemsize if dtype else array.alignment
            if math.prod(extents) * itemsize == array.size and not array.extents:
                array.extents, array.element = extents, dtype
