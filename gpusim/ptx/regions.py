"""Where a kernel's arrays and variables lie, for one shape of launch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gpusim.ir.nodes import Dim3, Parameter, Value, constant
from gpusim.ir.types import I32, U8, U64, DType
from gpusim.machines.occupancy import round_up
from gpusim.ptx.symbols import Variable


@dataclass(frozen=True)
class ArrayArgument:
    name: str
    words: tuple[int, ...]  # those of the parameters that point to it


@dataclass(frozen=True)
class Shape:
    """All that a kernel's translation depends on. Its numbers arrive at run time."""

    block: Dim3
    dynamic_bytes: int
    arrays: tuple[ArrayArgument, ...]
    variables: tuple[Variable, ...]  # the module's global and constant ones
    words: int = 0  # of the parameters, where the pointers of tables follow the kernel's own


@dataclass(eq=False)
class Region:
    """What a pointer can come from. `start` is its address, within its space."""

    number: int
    name: str
    space: str  # "global", "const", "shared" or "local"
    start: Value
    size: int = 0  # in shared and local memory
    dtype: DType | None = None  # as declared, or for bytes as first accessed
    variable: Variable | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        count = self.size // (self.dtype or U8).itemsize
        extents = self.variable.extents if self.variable else ()
        return extents if extents and math.prod(extents) == count else (count,)

    @property
    def parameter(self) -> int:
        """The one that takes its address, in global or constant memory."""
        assert isinstance(self.start, Parameter)
        return self.start.index


class Regions:
    """The IR's parameters are the kernel's own, 8 bytes at a time; then the address of each of the
    module's variables; then that of a copy of the kernel's, for when it takes their address."""

    def __init__(self, shape: Shape, named: Iterable[Variable], parameter_bytes: int) -> None:
        self.threads, words = math.prod(shape.block), max(parameter_bytes // 8, shape.words)
        self.parameters = [Parameter(U64, i) for i in range(words + len(shape.variables) + 1)]
        self.words = self.parameters[:words]
        self.all: list[Region] = []
        self.by_variable: dict[Variable, Region] = {}
        for variable, start in zip(shape.variables, self.parameters[words:-1], strict=True):
            self.add(variable, start)
        for array in shape.arrays:
            start = self.words[array.words[0]]
            self.all.append(Region(len(self.all), array.name, "global", start))
            for word in array.words:
                self.words[word] = start
        self.parameter_copy = Region(len(self.all), "the parameters", "const", self.parameters[-1])
        self.all.append(self.parameter_copy)
        self.shared_bytes = 0
        self._place_shared([each for each in named if each.space == "shared"], shape.dynamic_bytes)

    def add(self, variable: Variable, start: Value, size: int = 0) -> Region:
        dtype = variable.element if variable.type_name == "b8" else variable.dtype
        region = Region(len(self.all), variable.name, variable.space, start, size, dtype, variable)
        self.all.append(region)
        self.by_variable[variable] = region
        return region

    def _place_shared(self, variables: list[Variable], dynamic_bytes: int) -> None:
        """All the dynamic arrays are the same bytes."""
        for variable in variables:
            if variable.size:
                self.append_shared(variable)
        dynamic = [variable for variable in variables if not variable.size]
        start = round_up(self.shared_bytes, max([16, *(each.alignment for each in dynamic)]))
        self.shared_bytes = start + dynamic_bytes if dynamic_bytes else self.shared_bytes
        if dynamic:
            region = self.add(dynamic[0], constant(I32, start), dynamic_bytes)
            self.by_variable.update(dict.fromkeys(dynamic, region))

    def append_shared(self, variable: Variable) -> None:
        start = round_up(self.shared_bytes, variable.alignment)
        self.add(variable, constant(I32, start), variable.size)
        self.shared_bytes = start + variable.size

    def in_space(self, space: str) -> list[Region]:
        return [region for region in self.all if region.space == space]
