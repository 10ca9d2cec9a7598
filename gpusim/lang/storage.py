"""Where a tensor's elements live, and the instructions that move them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from gpusim.errors import CompileError, OverLimitError
from gpusim.ir.build import defined_by
from gpusim.ir.details import Access, Element, Field, Text
from gpusim.ir.nodes import TRUE, Constant, Value, constant
from gpusim.ir.types import I32, I64, U32, U64, UNSIGNED, DType
from gpusim.lang import bits, promotion
from gpusim.lang.scalar import Scalar
from gpusim.lang.tracer import NeedsMemory, current
from gpusim.layout import Layout, Swizzle, SwizzledLayout
from gpusim.layout.integers import add, multiply
from gpusim.machines.occupancy import round_up

WIDEST_ACCESS = 16
SMALL_BUFFER = 1 << 30  # bytes: below this, 32 bits hold every offset


@dataclass(eq=False)
class Buffer:
    """An allocation in global, shared or local memory. `layout` says which elements it has."""

    name: str
    space: str
    dtype: DType
    layout: Layout
    base: Value  # the address of the element at offset 0
    array: NDArray[Any] | None = None
    read_only: str = ""  # why it cannot be written
    thread_stride: int = 0  # bytes, in local memory
    thread_start: int = 0  # likewise: the thread's bytes in the buffers before it
    declared: Any = None  # in shared or local memory: the layout that the kernel asked for
    swizzle: Swizzle | None = None  # in shared memory: permutes its elements, under every view
    number: int = field(init=False)

    def __post_init__(self) -> None:
        self.number = len(current().buffers)
        current().buffers.append(self)


@dataclass(frozen=True, eq=False)
class OneOf:
    """The buffer whose number is `which`, out of several in one space."""

    which: Scalar
    buffers: tuple[Buffer, ...]


@dataclass(eq=False)
class Registers:
    """A thread's own elements. Only constants index them, so they cost no instruction."""

    name: str
    dtype: DType
    layout: Layout
    values: list[Scalar]
    site: Hashable  # identifies the allocation from one trace to the next


Storage = Buffer | OneOf | Registers


def members(storage: Storage) -> tuple[Any, ...]:
    return storage.buffers if isinstance(storage, OneOf) else (storage,)


def space_of(storage: Storage) -> str:
    return "register" if isinstance(storage, Registers) else str(members(storage)[0].space)


def name_of(storage: Storage) -> str:
    return " or ".join(
        member.name or f"a {space_of(storage)} tensor" for member in members(storage)
    )


def reserve(space: str, size: int) -> int:
    """The byte offset of a new allocation in shared or local memory."""
    tracer = current()
    limits = tracer.machine.limits
    limit = limits.shared_bytes_per_block if space == "shared" else limits.local_bytes_per_thread
    start = tracer.reserved[space]
    if start + size > limit:
        owner = "block" if space == "shared" else "thread"
        raise OverLimitError(
            f"this brings the {owner}'s {space} memory to {start + size:,} bytes, and "
            f"{tracer.machine.name} allows {limit:,}; use smaller tensors, or allocate them once, "
            "outside any loop"
        )
    tracer.reserved[space] = round_up(start + size, WIDEST_ACCESS)
    return start


def index_value(x: Any, dtype: DType) -> Value:
    """An index or offset that has passed its checks, in the type that addresses are made in."""
    if isinstance(x, int):
        return constant(dtype, x)
    return promotion.cast(x, dtype).value


def _split(offset: Any) -> tuple[Any, int]:
    """An offset as a sum whose second part is a constant, and not negative."""
    source = defined_by(offset.value, "add") if isinstance(offset, Scalar) else None
    for varying, fixed in (source.args, source.args[::-1]) if source else ():
        if isinstance(fixed, Constant) and fixed.number >= 0:
            return Scalar(varying), int(fixed.number)
    return offset, 0


def describe_element(storage: Storage, index: tuple[Any, ...]) -> tuple[Element, list[Value]]:
    """An element for messages, and the witnesses that it needs."""
    witnesses: list[Value] = []

    def witness(x: Scalar, names: tuple[tuple[int, str], ...] = ()) -> Field:
        witnesses.append(x.value)
        return Field(len(witnesses) - 1, names=names)

    name: Text = (name_of(storage),)
    if isinstance(storage, OneOf):
        name = (witness(storage.which, tuple((b.number, name_of(b)) for b in storage.buffers)),)
    parts = tuple(witness(i) if isinstance(i, Scalar) else int(i) for i in index)
    return Element(name, parts), witnesses


@dataclass
class Place:
    """`count` adjacent elements, `start` bytes and then `offset` elements into their storage."""

    storage: Storage
    dtype: DType
    start: Any
    offset: Any
    count: int
    index: tuple[Any, ...]  # as the kernel wrote it
    index_type: DType
    guard: Value = TRUE

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize

    def load(self) -> list[Scalar]:
        if isinstance(self.storage, Registers):
            return self._load_registers(self.storage)
        carrier = UNSIGNED[min(self.size, 4)]
        words = [Value(carrier) for _ in range(self.size // carrier.itemsize)]
        self.emit("load", (), tuple(words))
        return [Scalar(value) for value in bits.regroup(words, self.dtype)]

    def store(self, values: list[Value]) -> None:
        if isinstance(self.storage, Registers):
            self._store_registers(self.storage, values)
        else:
            self.emit("store", tuple(bits.regroup(values, UNSIGNED[min(self.size, 4)])), ())

    def emit(
        self, op: str, data: tuple[Value, ...], results: tuple[Value, ...], mode: str = ""
    ) -> None:
        access, witnesses = self.access(mode, writes=bool(data))
        current().emit(op, (self.address(), self.guard, *data), results, access, witnesses)

    def access(self, mode: str, writes: bool) -> tuple[Access, tuple[Value, ...]]:
        buffers = members(self.storage)
        if self.size > WIDEST_ACCESS or self.size.bit_count() != 1:
            raise CompileError(
                f"{self.count} elements of {self.dtype} are {self.size} bytes, and one access "
                "moves 1, 2, 4, 8 or 16; split it"
            )
        for buffer in buffers:
            if writes and buffer.read_only:
                raise CompileError(f"this writes to {buffer.name}, {buffer.read_only}")
        aligned = self.count == 1 and all(self.size <= b.dtype.itemsize for b in buffers)
        aligned &= isinstance(self.start, int) and self.start % self.size == 0
        element, witnesses = describe_element(self.storage, self.index)
        numbers = frozenset(buffer.number for buffer in buffers)
        space, stride = buffers[0].space, buffers[0].thread_stride
        access = Access(space, self.size, element, numbers, mode, aligned, thread_stride=stride)
        return access, tuple(witnesses)

    def address(self) -> Value:
        tracer, buffers = current(), members(self.storage)
        address: Value = buffers[0].base
        if isinstance(self.storage, OneOf):
            for buffer in buffers[1:]:
                chosen = self.storage.which == buffer.number
                address = tracer.compute("select", chosen.value, buffer.base, address)
        dtype = self.index_type if address.dtype == U64 else I32
        terms = ((self.start, 1), (self.offset, self.dtype.itemsize))
        for part, scale in self._swizzled(buffers) or terms:
            index, factor = index_value(part, dtype), constant(dtype, scale)
            if index.bounds == (0, 0):
                continue
            if address.dtype == U64:
                address = tracer.compute("address", address, index, factor)
            else:
                address = tracer.compute("add", tracer.compute("mul", index, factor), address)
        return address if address.dtype == U64 else tracer.view(address, U32)

    def _swizzled(self, buffers: tuple[Buffer, ...]) -> tuple[tuple[Any, int], ...]:
        """In storage that has a swizzle: the access's offset, and the bytes of its unit."""
        if not any(buffer.swizzle for buffer in buffers):
            return ()
        swizzle, each = buffers[0].swizzle, buffers[0].dtype.itemsize
        if not swizzle or any((b.swizzle, b.dtype.itemsize) != (swizzle, each) for b in buffers):
            raise CompileError(
                f"this is {name_of(self.storage)}, chosen at run time; give them the same swizzle"
            )
        if self.size > each << swizzle.base:
            raise CompileError(
                f"{swizzle} keeps only {each << swizzle.base} bytes of {name_of(self.storage)} "
                f"together, so they cannot be moved {self.size} at a time; raise its base"
            )
        # A view's start may be no whole number of elements, and must stay as misaligned as it is.
        unit = min(each, self.dtype.itemsize) if isinstance(self.start, int) else 1
        unit = unit if unit == 1 or self.start % unit == 0 else 1
        base = swizzle.base + (each // unit).bit_length() - 1
        start = self.start // unit if unit > 1 else self.start
        varying, fixed = _split(add(start, multiply(self.offset, self.dtype.itemsize // unit)))
        layout = SwizzledLayout(Swizzle(swizzle.bits, base, swizzle.shift), varying, Layout(1, 1))
        return ((layout(fixed), unit),)

    def _held(self, registers: Registers) -> tuple[slice, int] | None:
        """The registers that hold these bytes, and how many elements of theirs come before."""
        if self.guard is not TRUE:
            raise NeedsMemory(registers.site)
        parts = [index_value(part, I64) for part in (self.start, self.offset)]
        if not isinstance(parts[0], Constant) or not isinstance(parts[1], Constant):
            raise NeedsMemory(registers.site)
        start = parts[0].number + parts[1].number * self.dtype.itemsize
        each = registers.dtype.itemsize
        if start < 0 or start + self.size > each * len(registers.values):
            return None  # its bounds check fails
        first, unit = start // each, min(each, self.dtype.itemsize)
        if start % unit or (each < self.dtype.itemsize and self.size % each):
            raise NeedsMemory(registers.site)
        return slice(first, -(-(start + self.size) // each)), start % each // self.dtype.itemsize

    def _elements(self, registers: Registers, held: slice) -> list[Value]:
        values = [scalar.value for scalar in registers.values[held]]
        return values if self.dtype == registers.dtype else bits.regroup(values, self.dtype)

    def _load_registers(self, registers: Registers) -> list[Scalar]:
        found = self._held(registers)
        if found is None:
            return [Scalar(constant(self.dtype, 0))] * self.count
        held, skipped = found
        if self.dtype == registers.dtype:
            return registers.values[held]
        return list(map(Scalar, self._elements(registers, held)[skipped : skipped + self.count]))

    def _store_registers(self, registers: Registers, values: list[Value]) -> None:
        if found := self._held(registers):
            held, skipped = found
            if self.dtype.itemsize < registers.dtype.itemsize:
                old = self._elements(registers, held)
                values = old[:skipped] + values + old[skipped + self.count :]
            if self.dtype != registers.dtype:
                values = bits.regroup(values, registers.dtype)
            registers.values[held] = map(Scalar, values)
