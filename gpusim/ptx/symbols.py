"""Types, variables, and the linking of several PTX texts into one module."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpusim.driver import memory
from gpusim.errors import CompileError, Frame
from gpusim.ir import types
from gpusim.ir.build import fold
from gpusim.ir.nodes import Constant, constant
from gpusim.ir.types import BOOL, F32, F64, DType
from gpusim.ptx import names
from gpusim.ptx.syntax import Declaration, Group, Name, Real, Routine, Term, Unit

TYPES: dict[str, DType] = {
    "pred": BOOL,
    **{
        f"{kind}{8 * size}": np.dtype(f"{'i' if kind == 's' else 'u'}{size}")
        for kind in "bsu"
        for size in (1, 2, 4, 8)
    },
    "f16": types.F16,
    "bf16": types.BF16,
    "f32": F32,
    "f64": F64,
    **dict.fromkeys(("f16x2", "bf16x2"), types.U32),
}
VECTORS = {"v2": 2, "v4": 4, "v8": 8}
MOST_VARIABLE_BYTES = 1 << 32

_SPACES = ("global", "const", "shared", "local", "param", "reg")
_GRID_BARRIER = Declaration("the grid's barrier", {"global": (), "u32": ()}, (2,), None, None, 0)
_TILE_SCRATCH = Declaration("the tiles' scratch", {"shared": (), "u64": ()}, (128,), None, None, 0)
RESERVED = {
    **dict.fromkeys(("%envreg1", "%envreg2"), _GRID_BARRIER),
    "%reserved_smem_offset_1": _TILE_SCRATCH,
}
"""What the driver sets aside for cooperative groups, by the special register that locates it."""


def literal(term: int | Real, dtype: DType) -> Constant | None:
    """None if PTX has no such literal of that type."""
    if isinstance(term, int):
        if dtype in types.WIDE_FLOATS:
            return constant(dtype, types.to_bits(dtype.type(term)))
        return constant(dtype, bool(term) if dtype == BOOL else term)
    if term.size == dtype.itemsize:
        return constant(dtype, term.bits)
    given = constant(F32 if term.size == 4 else F64, term.bits)
    return fold("convert", (given,), dtype) if dtype in types.FLOATS else None


@dataclass(eq=False)
class Variable:
    """Bytes in one state space. Dynamic shared memory has no size of its own."""

    name: str
    space: str
    type_name: str
    size: int
    alignment: int
    is_array: bool
    data: NDArray[np.uint8] | None = None  # in global and constant memory
    # Of a shared array, if its source tells them
    extents: tuple[int, ...] = ()
    element: DType | None = None

    @property
    def dtype(self) -> DType:
        return TYPES[self.type_name]


def refuse_declaration(declared: Declaration, unit: Unit, cause: str) -> CompileError:
    return CompileError(f"{declared.name} {cause}", (Frame(unit.file, declared.line, ""),))


def _flattened(term: Term | None, extents: tuple[int, ...]) -> Iterator[Term]:
    """An initializer's elements. A short row is filled with zeros."""
    if not isinstance(term, Group) or term.kind != "{":
        yield from () if term is None else (term,)
        return
    for item in term.items:
        row = list(_flattened(item, extents[1:]))
        yield from row + [0] * (math.prod(extents[1:]) - len(row)) * isinstance(item, Group)


def describe(declared: Declaration, unit: Unit) -> Variable:
    attributes = declared.attributes
    space = next((name for name in attributes if name in _SPACES), None)
    type_name = next((name for name in attributes if name in TYPES), None)
    if space is None or type_name is None:
        listed = " ".join(f".{name}" for name in attributes)
        raise refuse_declaration(declared, unit, f"is declared {listed}, which is not supported")
    element = TYPES[type_name].itemsize * max(VECTORS.get(name, 1) for name in attributes)
    if math.prod(extent or 1 for extent in declared.extents) * element > MOST_VARIABLE_BYTES:
        raise refuse_declaration(declared, unit, "is larger than the limit of 4 GiB")
    size = element * math.prod(declared.extents)
    if not size and declared.initial is not None:
        count = sum(1 for _ in _flattened(declared.initial, declared.extents))
        size = count * TYPES[type_name].itemsize
    alignment = (*attributes.get("align", ()), element)[0]
    if alignment.bit_count() != 1 or alignment > 1 << 16:
        raise refuse_declaration(declared, unit, f"cannot be aligned to {alignment:,} bytes")
    name = names.plain(declared.name)
    return Variable(name, space, type_name, size, alignment, bool(declared.extents))


class Linked:
    """A unit sees its own definitions first, and then those of the others."""

    def __init__(self, units: list[Unit]) -> None:
        self.units = units
        self.variables: dict[Declaration, Variable] = {}
        self.adopted: dict[range, Variable] = {}
        self.unready: set[Declaration] = set()  # whose initial value was refused
        self.functions: list[Routine] = []  # those whose address has been taken

    def find(self, name: str, unit: Unit) -> tuple[Routine | Declaration, Unit] | None:
        if name not in unit.symbols:
            return None
        for each in (unit, *self.units):
            symbol = each.symbols.get(name)
            is_promise = isinstance(symbol, Routine) and symbol.body is None
            if symbol and not is_promise and "extern" not in symbol.attributes:
                return symbol, each
        return unit.symbols[name], unit

    def variable(self, declared: Declaration, unit: Unit) -> Variable:
        """The same one every time, so that global memory lasts from launch to launch."""
        if declared not in self.variables:
            variable = describe(declared, unit)
            if variable.space in ("global", "const"):
                if "extern" in declared.attributes:
                    raise refuse_declaration(declared, unit, "is extern, and nothing defines it")
                variable.data = np.zeros(variable.size, np.uint8)
            self.variables[declared] = variable
            self.unready.add(declared)
        if declared in self.unready:
            self.unready.remove(declared)
            try:
                self._initialise(self.variables[declared], declared, unit)
            except CompileError:
                self.unready.add(declared)
                raise
        return self.variables[declared]

    def addresses(self) -> dict[Variable, int]:
        """Global and constant variables come first in every launch, so these never change."""
        held = {each: each.data for each in self.variables.values() if each.data is not None}
        places = memory.place(list(held.values()), [each.name for each in held])
        return {each: place.first for each, place in zip(held, places, strict=True)}

    def _initialise(self, variable: Variable, declared: Declaration, unit: Unit) -> None:
        dtype, words = variable.dtype, []
        for index, term in enumerate(_flattened(declared.initial, declared.extents)):
            found = isinstance(term, Name) and dtype.itemsize == 8 and self.find(term.text, unit)
            if found and isinstance(term, Name):
                symbol, home = found
                if isinstance(symbol, Routine):
                    term = self.function_address(symbol)
                elif (target := self.variable(symbol, home)).data is not None:
                    term = self.addresses()[target] + term.offset
            value = literal(term, dtype) if isinstance(term, int | Real) else None
            if value is None or variable.data is None or index * dtype.itemsize >= variable.size:
                raise refuse_declaration(declared, unit, "cannot hold its initial value")
            words.append(value.bits)
        if variable.data is not None and words:
            variable.data.view(types.UNSIGNED[dtype.itemsize])[: len(words)] = words

    def adopt(self, name: str, data: NDArray[np.uint8]) -> None:
        """Make a variable of memory whose address on the host was compiled in as a number."""
        variable = Variable(name, "global", "b8", data.size, 1, True, data)
        self.variables[Declaration(name, {}, (), None, None, 0)] = variable
        self.adopted[range(data.ctypes.data, data.ctypes.data + data.size)] = variable

    def reserved(self, register: str) -> Variable:
        return self.variable(RESERVED[register], self.units[0])

    def function_address(self, routine: Routine) -> int:
        if routine not in self.functions:
            self.functions.append(routine)
        return 16 * (self.functions.index(routine) + 1)
