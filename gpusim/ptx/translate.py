"""A kernel of a linked module, as a function of the IR."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gpusim.errors import CompileError, Frame
from gpusim.ir.nodes import Function
from gpusim.ptx import flow, names, swap_loops, system_calls, warp_syncs
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.flatten import flatten
from gpusim.ptx.pointers import Resolver
from gpusim.ptx.regions import Region, Shape
from gpusim.ptx.structure import Structurer
from gpusim.ptx.symbols import Linked, Variable
from gpusim.ptx.syntax import Routine, Unit

_REGISTERS, _REGISTER_GRANULE = 1 << 16, 8  # of every multiprocessor that runs PTX
_CLUSTERS = ("explicitcluster", "reqnctapercluster")


@dataclass(frozen=True)
class Translated:
    function: Function
    regions: list[Region]
    written: frozenset[int]  # the numbers of the regions
    takes_parameters: bool  # through a pointer, and so needs them in memory


def _most_registers(routine: Routine) -> int | None:
    """The assembler spills what would not fit in the bounds that a kernel declares."""
    attributes = routine.attributes
    bounds = list(attributes.get("maxnreg", ()))
    threads = attributes.get("maxntid") or attributes.get("reqntid")
    if threads and (blocks := math.prod(attributes.get("minnctapersm") or (0,))):
        warps = blocks * max(-(-math.prod(threads) // 32), 1)
        bounds.append(_REGISTERS // (32 * warps) & -_REGISTER_GRANULE)
    return min(bounds, default=None)


class Entry:
    """A kernel with its calls inlined. Making one refuses whatever cannot be run."""

    def __init__(self, linked: Linked, routine: Routine, unit: Unit) -> None:
        self.linked, self.routine, self.unit = linked, routine, unit
        self.name, self.origin = names.qualified(routine.name), Frame(unit.file, routine.line, "")
        if any(name in routine.attributes for name in _CLUSTERS):
            raise CompileError(
                f"{self.name} needs clusters, which are not supported", (self.origin,)
            )
        with self.nesting_limit():
            self.code = flatten(linked, routine, unit)
            self.flow = flow.arrange(self.code)
        self.source = self.code.first_line or self.origin
        self.translate(Shape((32, 1, 1), 0, (), self.variables))

    def __reduce__(self) -> tuple[Any, ...]:
        return Entry, (self.linked, self.routine, self.unit)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The module's global and constant ones. Loading another kernel may add to them."""
        return tuple(each for each in self.linked.variables.values() if each.data is not None)

    @contextmanager
    def nesting_limit(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            message = f"the blocks, calls or branches of {self.name} are nested too deeply"
            raise CompileError(message, (self.origin,)) from None

    def translate(self, shape: Shape) -> Translated:
        e = Emitter(self.code, shape, flow.read_counts(self.flow.order))
        with self.nesting_limit():
            body = Structurer(e, self.flow).run()
            body[:0], e.prologue = e.prologue, []
            swap_loops.mark_guesses_atomic(body)
            resolver = Resolver(e, body)
            resolver.resolve(body, system_calls.SYSTEM_CALLS)
            warp_syncs.pair_warp_syncs(body)
        regions, frame = e.regions, self.code.frame_bytes
        function = Function(
            self.name,
            e.prologue + body,
            regions.parameters,
            regions.shared_bytes,
            frame,
            {region.number: (0, frame) for region in regions.in_space("local")},
            _most_registers(self.routine),
        )
        written = frozenset(resolver.written)
        return Translated(function, regions.all, written, resolver.takes_parameters)
