"""All that a trace knows besides its logs, as plain data: it needs no kernel and no source file."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import Frame, TraceError, is_library
from gpusim.ir import types
from gpusim.ir.nodes import Dim3
from gpusim.layout import AnyLayout, Layout, Swizzle, SwizzledLayout
from gpusim.lower.program import ALLOCATION_SHIFT, Instruction
from gpusim.machines.parts import Memory, Shared

DTYPES = {dtype.name: dtype for dtype in types.ALL}
LANE_OPS = ("shuffle", "permute", "dpp")


class Op(NamedTuple):
    """An instruction of the program. Its log has `reads` words, and then `writes`."""

    name: str
    text: str
    stack: int  # an index into the header's
    counted: bool
    reads: int
    writes: int
    dtype: str  # of its result, or of an atomic's operand
    space: str
    size: int
    offset: int
    mode: str
    sources: tuple[int, ...]  # for each operand its register, or -1
    targets: tuple[int, ...]

    @staticmethod
    def reads_of(each: Instruction) -> int:
        return len(each.reads) if each.space or each.op in (*LANE_OPS, "branch") else 0

    @classmethod
    def of(cls, each: Instruction, stack: int) -> Op:
        mode = each.detail if isinstance(each.detail, str) else getattr(each.detail, "mode", "")
        return cls(
            each.op,
            str(each),
            stack,
            each.counted,
            cls.reads_of(each),
            len(each.writes),
            each.types[-1].name if each.types else "uint32",
            each.space,
            each.size,
            each.offset,
            mode,
            tuple(read.index if read.kind == "register" else -1 for read in each.reads),
            each.writes,
        )

    @property
    def stores(self) -> bool:
        return bool(self.space) and self.reads > 3

    @property
    def kind(self) -> str:
        """Of an access: "load", "store" or "atomic"."""
        return self.name.removesuffix("_matrix")


def is_hoisted(op: str, space: str) -> bool:
    """Whether the passes may move an access ahead of others. The rest keep the source's order."""
    return op == "load" and space == "global"


def offsets_of(layout: AnyLayout) -> NDArray[np.int64]:
    """The offset of every element, with an axis for each top-level mode."""
    plain = layout.layout if isinstance(layout, SwizzledLayout) else layout
    offsets = np.zeros(1, np.int64)
    for extent, stride in plain.leaves:
        offsets = (np.arange(int(extent))[:, None] * int(stride) + offsets).ravel()
    if isinstance(layout, SwizzledLayout):
        offsets += int(layout.offset)
        offsets ^= layout.swizzle.flips(offsets)
    return offsets.reshape([int(size) for size in plain.mode_sizes], order="F")


@dataclass(frozen=True)
class Buffer:
    """An array in global memory, or a tensor in shared or local memory."""

    name: str
    space: str
    type_name: str
    address: int  # of the element at offset 0
    extents: Any  # the layout's, nested
    strides: Any
    swizzle: tuple[int, ...] = ()  # its bits, base and shift, and the offset under it
    thread_stride: int = 0  # in local memory, each of `threads` has a copy, so many bytes apart
    threads: int = 1

    @classmethod
    def of(cls, name: str, space: str, dtype: Any, address: int, layout: AnyLayout) -> Buffer:
        swizzle: tuple[int, ...] = ()
        if isinstance(layout, SwizzledLayout):
            by = layout.swizzle
            swizzle, layout = (by.bits, by.base, by.shift, int(layout.offset)), layout.layout
        extents, strides = as_integers(layout.shape), as_integers(layout.stride)
        return cls(name, space, dtype.name, address, extents, strides, swizzle)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type_name]

    @cached_property
    def layout(self) -> AnyLayout:
        layout = Layout(self.extents, self.strides)
        if self.swizzle:
            return SwizzledLayout(Swizzle(*self.swizzle[:3]), self.swizzle[3], layout)
        return layout

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.mode_sizes

    def holds(self, address: Any) -> Any:
        if self.space != "global":
            return (self.address <= address) & (address < self.end)
        return address >> ALLOCATION_SHIFT == self.address >> ALLOCATION_SHIFT

    @cached_property
    def end(self) -> int:
        """In shared or local memory: the address after its last byte."""
        last_copy = self.address + (self.threads - 1) * self.thread_stride
        return int(last_copy + self.layout.cosize * self.dtype.itemsize)

    def address_of(self, index: Any) -> int:
        parts = tuple(index) if isinstance(index, tuple | list) else (index,)
        if len(parts) != len(self.shape) or not all(
            isinstance(i, int | np.integer) and -n <= i < n
            for i, n in zip(parts, self.shape, strict=True)
        ):
            raise TraceError(f"{self.name} has the shape {self.shape}, and no element {index!r}")
        parts = tuple(int(i) % n for i, n in zip(parts, self.shape, strict=True))
        return self.address + int(self.layout(*parts) if parts else 0) * self.dtype.itemsize

    def index_of(self, address: int) -> tuple[int, ...] | None:
        """The element that holds a byte, unless that lies in padding or outside."""
        offset = (address - self.address) // self.dtype.itemsize
        if self.thread_stride:
            offset %= self.thread_stride // self.dtype.itemsize
        if self.space != "global":
            flat = self._elements[offset] if 0 <= offset < len(self._elements) else -1
            return None if flat < 0 else tuple(map(int, np.unravel_index(flat, self.shape)))
        axes = list(zip(self.extents, self.strides, strict=True))
        offset -= sum((extent - 1) * min(stride, 0) for extent, stride in axes)
        index = [0] * len(axes)
        for axis in sorted(range(len(axes)), key=lambda axis: -abs(axes[axis][1])):
            extent, stride = axes[axis]
            steps = min(max(offset, 0) // abs(stride), extent - 1) if stride else 0
            offset -= steps * abs(stride)
            index[axis] = steps if stride >= 0 else extent - 1 - steps
        return None if offset else tuple(index)

    def label(self, address: int) -> str:
        """As the kernel would write it: `tile[3, 4]`."""
        index = self.index_of(address)
        if index is None:
            return f"byte {address - self.address:,} of {self.name}"
        return f"{self.name}{list(index)}"

    @cached_property
    def _elements(self) -> NDArray[np.int64]:
        offsets, first = np.unique(offsets_of(self.layout), return_index=True)
        elements = np.full(int(self.layout.cosize), -1)
        elements[offsets] = first
        return elements


def as_integers(nested: Any) -> Any:
    """A shape or stride without its marks of what is dynamic."""
    return tuple(map(as_integers, nested)) if isinstance(nested, tuple) else int(nested)


class Fault(NamedTuple):
    """One side of a finding."""

    kind: str
    message: str
    stack: int
    block: int
    thread: int
    tensor: str | None
    element: tuple[int, ...] | None

    @property
    def is_endless(self) -> bool:
        return self.kind in ("step-limit", "deadlock")


class Form(NamedTuple):
    """How to show a variable. `parts` are other forms, or for a "value" the number of its watch."""

    kind: str  # "value", "number", "text", "tuple", "list", "tensor" or "object"
    text: str = ""  # a value's dtype, a number as JSON, or an object's class
    parts: tuple[int, ...] = ()
    names: tuple[str, ...] = ()  # of an object's parts, or of the buffer that a tensor is all of


class Note(NamedTuple):
    """An instruction of the replay.

    A "line" is about to run: `first` is its stack, and `second` the form of its variables. An
    "end" is the same after the kernel's last line. A "watch" holds value number `first`. A "load"
    stands for a global load, and an "ordered" for any other access or a barrier. A "trip" ends one
    of a loop.
    """

    kind: str
    first: int = 0
    second: int = 0


@dataclass(eq=False)
class Header:
    kernel: str
    machine: str
    clock_mhz: float
    shared: Shared
    memory: Memory
    grid: Dim3
    block: Dim3
    blocks: list[int]  # the recorded ones
    ops: list[Op]
    stacks: list[tuple[Frame, ...]]
    buffers: list[Buffer]
    executed: int  # rows; any after them faulted
    complete: bool  # whether the recorded blocks ran to their ends
    full: bool  # whether the limit stopped it
    faults: list[Fault]
    stall_reasons: tuple[str, ...]
    sources: dict[str, list[str]]
    summary: dict[str, Any] = field(default_factory=dict)  # `Run.as_dict`
    libraries: list[str] = field(default_factory=list)  # the sources that are not the user's
    forms: list[Form] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)  # by pc of the replay

    def __post_init__(self) -> None:
        self.libraries = self.libraries or list(filter(is_library, self.sources))

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def warps(self) -> int:
        return -(-self.threads // self.shared.lanes)

    def user_frame(self, stack: tuple[Frame, ...]) -> Frame:
        own = [frame for frame in stack if frame.file not in self.libraries]
        return own[-1] if own else stack[0]

    def text(self, frame: Frame) -> str:
        lines = self.sources.get(frame.file, [])
        return lines[frame.line - 1].strip() if 0 < frame.line <= len(lines) else ""


def spelt(extents: Dim3) -> str:
    """A grid or a block, as in 32x8."""
    return "x".join(map(str, extents)).removesuffix("x1").removesuffix("x1")


def linear(position: Any, extents: Dim3, what: str) -> int:
    """A block's or thread's index, given as one number or as (x, y, z)."""
    parts = tuple(position) if isinstance(position, tuple | list) else (position,)
    whole = all(isinstance(part, int | np.integer) and not isinstance(part, bool) for part in parts)
    if not whole or not 1 <= len(parts) <= 3:
        raise TraceError(f"a {what} is a number or (x, y, z), not {position!r}")
    limits = (math.prod(extents),) if len(parts) == 1 else extents
    if not all(0 <= part < limit for part, limit in zip(parts, limits, strict=False)):
        raise TraceError(f"there is no {what} {position!r} among the launch's {spelt(extents)}")
    x, y, z = (*map(int, parts), 0, 0)[:3]
    return x + extents[0] * (y + extents[1] * z)
