"""The calls of `gs.shared` in a kernel: finding them, overriding them, and rewriting their text."""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpusim.driver.job import BlockTensor, Job
from gpusim.errors import Frame, is_library, user_frame
from gpusim.ir.details import Access
from gpusim.ir.nodes import Function, Instr, walk
from gpusim.lang import allocation
from gpusim.lang.tracer import current
from gpusim.launch.watchers import Prepare
from gpusim.layout import AnyLayout, Layout, Swizzle, SwizzledLayout, row_major
from gpusim.trace.header import as_integers

_USUAL_IMPORT = "gs"


@dataclass(frozen=True)
class Change:
    """What a call is to allocate. With no `layout` it keeps the one that it has."""

    words: str
    layout: AnyLayout | None = None
    swizzle: Swizzle | None = None  # the `swizzle=` argument

    def placed(self, old: AnyLayout) -> AnyLayout:
        """Where the elements then lie, that lay as `old` says."""
        layout = self.layout or (old.layout if isinstance(old, SwizzledLayout) else old)
        if self.swizzle and isinstance(layout, Layout):
            return SwizzledLayout(self.swizzle, 0, layout)
        return layout


@dataclass(frozen=True, order=True)
class Site:
    """A call in the source. Columns are in bytes, as Python counts them."""

    file: str
    span: tuple[Any, ...]  # its first line, last line, first column and end column
    frame: Frame = field(compare=False)  # the user's line that led to it
    names: Mapping[str, Any] = field(compare=False, repr=False)  # the globals there

    @property
    def module(self) -> str | None:
        """The name by which the file knows gpusim."""
        return next((k for k, v in self.names.items() if v is sys.modules["gpusim"]), None)

    @functools.cached_property
    def source(self) -> str:
        return "".join(linecache.getlines(self.file))

    @functools.cached_property
    def call(self) -> ast.Call | None:
        """None unless the source is there, and calls `gs.shared` with arguments spelt out."""
        try:
            nodes = [n for n in ast.walk(ast.parse(self.source)) if isinstance(n, ast.Call)]
        except SyntaxError:
            return None
        for node in nodes:
            if (node.end_lineno, node.end_col_offset) == self.span[1::2]:
                named = self.names.get(getattr(node.func, "id", "")) is allocation.shared
                spread = any(isinstance(arg, ast.Starred) for arg in node.args)
                spread |= any(keyword.arg is None for keyword in node.keywords)
                direct = named or getattr(node.func, "attr", "") == "shared"
                return node if direct and not spread else None
        return None

    @property
    def obstacle(self) -> str | None:
        """Why the user cannot change it, if so."""
        if is_library(self.file):
            return "the primitive called here allocates it, so no line of yours sets its layout"
        if not self.source:
            return "its source cannot be read; put the kernel in a file"
        return None if self.call else "write out its call as gs.shared(shape, dtype) to get advice"

    def argument(self, position: int, name: str) -> ast.expr:
        assert self.call
        given = dict(enumerate(self.call.args)) | {k.arg: k.value for k in self.call.keywords}
        return given.get(position) or given[name]

    def text(self, node: ast.expr) -> str:
        return ast.get_source_segment(self.source, node) or ""


@dataclass(frozen=True)
class Declared:
    tensor: BlockTensor  # its layout says where the elements lie, under any swizzle
    written: AnyLayout  # as the source gives it


@dataclass(frozen=True)
class Allocation(Declared):
    site: Site
    buffer: int


def compiled(
    prepare: Prepare, changes: Mapping[Site, Change]
) -> tuple[Job, Function, list[Allocation]]:
    """The launch as it is once `changes` have been made to its source."""
    calls: dict[int, tuple[Site, AnyLayout, int]] = {}  # by address: a loop may be traced again
    sites: dict[Site, Site] = {}

    def arrange(layout: AnyLayout, swizzle: Swizzle | None) -> tuple[AnyLayout, Swizzle | None]:
        tracer, caller = current(), sys._getframe(2)
        code = caller.f_code
        span = next(itertools.islice(code.co_positions(), caller.f_lasti // 2, None))
        site = Site(code.co_filename, span, user_frame(tracer.stack()), caller.f_globals)
        if change := changes.get(site):
            layout, swizzle = change.layout or layout, change.swizzle
        site = sites.setdefault(site, site)
        calls[tracer.reserved["shared"]] = (site, layout, len(tracer.buffers))
        return layout, swizzle

    token = allocation.ARRANGING.set(arrange)
    try:
        job, function = prepare()
    finally:
        allocation.ARRANGING.reset(token)
    tensors = {each.start: each for each in job.tensors if each.space == "shared"}
    found = [
        Allocation(tensors[start], layout, site, buffer)
        for start, (site, layout, buffer) in calls.items()
        if start in tensors and tensors[start].layout.cosize
    ]
    return job, function, found


def families(allocations: list[Allocation], function: Function) -> list[list[Allocation]]:
    """Tensors change together if one call makes them, or one access chooses among them."""
    accesses = (node.detail for node in walk(function.body) if isinstance(node, Instr))
    details = (d for each in accesses for d in (each if isinstance(each, tuple) else (each,)))
    ties = {each.buffers for each in details if isinstance(each, Access) and len(each.buffers) > 1}
    groups = {a.site: {a.site} for a in allocations}
    for tie in ties:
        joined = {site for a in allocations if a.buffer in tie for site in groups[a.site]}
        groups.update(dict.fromkeys(joined, joined))
    distinct = dict.fromkeys(frozenset(group) for group in groups.values())
    return [[a for a in allocations if a.site in group] for group in distinct]


def _spelt(value: AnyLayout | Swizzle, gs: str) -> str:
    if isinstance(value, Swizzle):
        return f"{gs}.Swizzle({value.bits}, {value.base}, {value.shift})"
    if isinstance(value, SwizzledLayout):
        parts = _spelt(value.swizzle, gs), int(value.offset), _spelt(value.layout, gs)
        return "{}.SwizzledLayout({}, {}, {})".format(gs, *parts)
    return f"{gs}.Layout({as_integers(value.shape)}, {as_integers(value.stride)})"


def _combined(a: ast.expr, op: ast.Add | ast.Mult, b: ast.expr) -> ast.expr:
    x, y = (node.value if isinstance(node, ast.Constant) else None for node in (a, b))
    if isinstance(x, int) and isinstance(y, int):
        return ast.Constant(x + y if isinstance(op, ast.Add) else x * y)
    return a if y == (0 if isinstance(op, ast.Add) else 1) else ast.BinOp(a, op, b)


def _strides_by_name(shape: ast.expr, old: AnyLayout, new: AnyLayout) -> str | None:
    """Padded strides in terms of a shape's own expressions, so that they follow other sizes."""
    if not isinstance(shape, ast.Tuple | ast.List) or not isinstance(new, Layout):
        return None
    effects = ast.Call | ast.NamedExpr | ast.Starred
    if any(isinstance(node, effects) for node in ast.walk(shape)) or old != row_major(old.shape):
        return None
    if len(shape.elts) != len(new.leaves) or new.leaves[-1][1] != 1:
        return None
    strides: list[ast.expr] = [ast.Constant(1)]
    for axis in range(len(shape.elts) - 1, 0, -1):
        (_, outer), (extent, inner) = new.leaves[axis - 1 : axis + 1]
        packed = _combined(shape.elts[axis], ast.Mult(), strides[0])
        strides.insert(0, _combined(packed, ast.Add(), ast.Constant(int(outer - extent * inner))))
    return ast.unparse(ast.Tuple(strides))


def rewritten_call(each: Allocation, change: Change) -> tuple[str, bool]:
    """The call's new text, and whether that fixes sizes which the old one may have left open."""
    site, gs = each.site, each.site.module or _USUAL_IMPORT
    assert site.call
    shape, fixes = site.argument(0, "shape_or_layout"), False
    first = site.text(shape)
    if change.layout:
        strides = _strides_by_name(shape, each.written, change.layout)
        fixes = not strides and any(isinstance(node, ast.Name) for node in ast.walk(shape))
        first = f"{gs}.Layout({first}, {strides})" if strides else _spelt(change.layout, gs)
    arguments = [first, site.text(site.argument(1, "dtype"))]
    arguments += [f"swizzle={_spelt(change.swizzle, gs)}"] if change.swizzle else []
    return f"{site.text(site.call.func)}({', '.join(arguments)})", fixes


@dataclass(frozen=True)
class Edit:
    """Replace the lines `old`, which start at `line` of `file`, with `new`."""

    file: str
    line: int
    old: str
    new: str


def edits(calls: Iterable[tuple[Site, str]]) -> list[Edit]:
    """Whole lines, in the source's order. Calls that share a line make one edit."""
    runs: list[list[tuple[Site, Any, str]]] = []
    for site, text in sorted(calls):
        call: Any = site.call
        if not runs or runs[-1][0][0].file != site.file or runs[-1][-1][1].end_lineno < call.lineno:
            runs.append([])
        runs[-1].append((site, call, text))
    made = []
    for run in runs:
        file, first = run[0][0].file, run[0][1].lineno
        lines = run[0][0].source.encode().splitlines(True)[first - 1 : run[-1][1].end_lineno]
        starts = [0, *itertools.accumulate(map(len, lines))]
        old = new = b"".join(lines).rstrip(b"\r\n")
        for _, call, text in sorted(run, key=lambda r: (-r[1].lineno, -r[1].col_offset)):
            start = starts[call.lineno - first] + call.col_offset
            end = starts[call.end_lineno - first] + call.end_col_offset
            new = new[:start] + text.encode() + new[end:]
        made.append(Edit(file, first, old.decode(), new.decode()))
    return made
