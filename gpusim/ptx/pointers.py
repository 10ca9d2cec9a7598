"""Gives each access its state space, the arrays that it may touch, and its bounds check.

A generic address is a global one, or a shared or local one plus its window's base. An access that
could be in several spaces is made in each, by the lanes that point there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpusim.ir.details import Access, Element, Report, unravel
from gpusim.ir.nodes import TRUE, If, Instr, Loop, Node, Scope, Value
from gpusim.ir.types import F32, I32, I64, U32, U64
from gpusim.lower.program import WINDOWS
from gpusim.ptx import special
from gpusim.ptx.emitter import Emitter, Request
from gpusim.ptx.origins import NOWHERE, trace_origins
from gpusim.ptx.regions import Region

GENERIC_BASES = {space: window << 32 for space, window in WINDOWS.items()}

_UNNAMED = Element((), ())  # the driver names an element by its address
_IN_ENGINE = {"const": "global", "param": "global"}


@dataclass(frozen=True)
class _AtOffset(Element):
    """Its one witness is a byte offset, and `index` holds the array's extents."""

    itemsize: int

    def resolve(self, witnesses: Sequence[Any]) -> tuple[str, tuple[int, ...]]:
        extents = [extent for extent in self.index if isinstance(extent, int)]
        return str(self.tensor[0]), unravel(int(witnesses[0]) // self.itemsize, extents)


def is_in_window(e: Emitter, address: Value, space: str) -> Value:
    return e.op("eq", e.op("high_half", e.view(address, U64)), WINDOWS[space])


class Resolver:
    def __init__(self, e: Emitter, body: list[Node]) -> None:
        self.e, self.regions = e, e.regions
        starts = {each.start: each for each in self.regions.in_space("global")}
        self.origins = trace_origins(body, starts | e.origins)
        self.takes_parameters = False  # whether it reads them through a pointer
        self.written: set[int] = set()

    def resolve(self, nodes: list[Node], calls: dict[str, SystemCall]) -> None:
        pending, nodes[:] = nodes[:], []
        for node in pending:
            self.e.nodes = nodes
            if isinstance(node, Instr):
                self.e.stack = node.stack
                if isinstance(node.detail, Request):
                    self.access(node)
                    continue
                if node.op == "copy_async":
                    self._copy(node)
                    continue
                if node.op in calls:
                    calls[node.op](self, node)
                    continue
            nodes.append(node)
            if isinstance(node, If):
                self.resolve(node.then, calls)
                self.resolve(node.otherwise, calls)
            elif isinstance(node, Scope | Loop):
                self.resolve(node.body, calls)

    def targets(self, address: Value, space: str) -> dict[str, list[Region]]:
        """By the engine's space, the regions that `address` may point into."""
        space, origin = _IN_ENGINE.get(space, space), self.origins.get(address, NOWHERE)

        def among(regions: list[Region]) -> dict[str, list[Region]]:
            found: dict[str, list[Region]] = {}
            for region in regions:
                if space in ("", where := _IN_ENGINE.get(region.space, region.space)):
                    found.setdefault(where, []).append(region)
            return found

        traced = [] if None in origin else sorted(filter(None, origin), key=lambda r: r.number)
        taken = self.regions.parameter_copy in self.e.origins.values()
        others = (r for r in self.regions.all if taken or r is not self.regions.parameter_copy)
        return among(traced) or among(list(others)) or {space or "global": []}

    def access(self, instr: Instr) -> None:
        e, (address, guard, *data) = self.e, instr.args
        targets = self.targets(address, instr.detail.space)
        guards = dict.fromkeys(targets, guard)
        if len(targets) > 1:
            rest, *others = sorted(targets)
            for space in others:
                inside = is_in_window(e, address, space)
                guards[space] = e.op("and", guard, inside)
                guards[rest] = e.op("and", guards[rest], e.negate(inside))
        results: tuple[Value, ...] = ()
        for space, regions in targets.items():
            own = tuple(Value(result.dtype) for result in instr.results)
            request = instr.detail
            if request.mode == "add" and space == "global" and data[0].dtype == F32:
                request = replace(request, mode="add_flushing")
            place, access = self._describe(
                address, guards[space], request, space, regions, bool(data)
            )
            e.emit(instr.op, (place, guards[space], *data), own, access)
            pairs = zip(own, results, strict=False)
            results = tuple(e.op("select", guards[space], *pair) for pair in pairs) or own
        for result, value in zip(instr.results, results, strict=True):
            e.emit("move", (value,), (result,))

    def _copy(self, instr: Instr) -> None:
        (source, guard, target), (load, store) = instr.args, instr.detail
        origin = self.targets(source, "global")["global"]
        source, load = self._describe(source, guard, load, "global", origin, False)
        origin = self.targets(target, "shared")["shared"]
        target, store = self._describe(target, TRUE, store, "shared", origin, True)
        self.e.emit("copy_async", (source, guard, target), (), (load, store))

    def _describe(
        self,
        address: Value,
        guard: Value,
        request: Request,
        space: str,
        regions: list[Region],
        writes: bool,
    ) -> tuple[Value, Access]:
        """The address as the engine takes it, and the access."""
        e, mode = self.e, request.mode
        address = e.convert(address, I64 if space == "global" else I32)
        if writes:
            regions = [region for region in regions if region.space != "const"]
            self.written.update(region.number for region in regions)
        elif regions and all(region.space == "const" for region in regions):
            mode = "constant"
        self.takes_parameters |= self.regions.parameter_copy in regions
        if space == "local" and mode == "volatile":
            mode = ""
        if space == "shared" and not mode:
            mode = "mergeable"
        if len(regions) == 1 and space != "global":
            regions[0].dtype = regions[0].dtype or request.dtype
            self._check_bounds(regions[0], address, guard, request)
        access = Access(
            space,
            request.size,
            _UNNAMED,
            frozenset(region.number for region in regions),
            mode,
            thread_stride=e.code.frame_bytes * (space == "local"),
            block_scope=request.block_scope and space == "global",
            skips_l1=request.skips_l1 and space == "global",
            may_unroll=request.may_unroll,
        )
        return e.view(address, U64 if space == "global" else U32), access

    def _check_bounds(self, region: Region, address: Value, guard: Value, request: Request) -> None:
        """The engine checks only that an address is somewhere in the block's memory."""
        e = self.e
        is_dynamic = region.variable is not None and not region.variable.size
        if region.space == "shared" and region.size == self.regions.shared_bytes and not is_dynamic:
            return
        offset = e.op("sub", address, region.start)
        inside = e.op("lt", e.view(offset, U32), max(region.size - request.size + 1, 0))
        if request.lanes < 32:
            guard = e.op("lt", special.lane(e), request.lanes)
        inside = inside if guard is TRUE else e.op("or", inside, e.negate(guard))
        advice = "launch with more shared_bytes, or " * is_dynamic
        message = (
            f"is not within the {region.size:,} bytes of that {region.space} variable; "
            f"{advice}test the index first"
        )
        element = _AtOffset((region.name,), region.shape, (region.dtype or request.dtype).itemsize)
        e.emit("check", (inside,), (), Report("out-of-bounds", (message,), element), (offset,))


SystemCall = Callable[[Resolver, Instr], None]
