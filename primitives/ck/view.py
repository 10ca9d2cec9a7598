"""Tensor views: a tensor seen through a descriptor, read and written a vector at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

import gpusim as gs
from gpusim.layout.integers import Integer, equals
from primitives.ck.convert import BFLOAT16, Scalar, type_convert
from primitives.ck.descriptor import TensorDescriptor, transform_tensor_descriptor
from primitives.ck.indices import Condition, Index, along, both
from primitives.ck.spread import Spread, Variation
from primitives.ck.transforms import Transform

_WIDEST_ACCESS = 16  # bytes


class InMemoryDataOperation(StrEnum):
    """What a write does with the element that is already there."""

    SET = "set"
    ADD = "add"  # read, add and write: no other thread may touch the element
    ATOMIC_ADD = "atomic_add"
    ATOMIC_MAX = "atomic_max"


def as_operation(name: str) -> InMemoryDataOperation:
    if name not in list(InMemoryDataOperation):
        known = ", ".join(repr(operation.value) for operation in InMemoryDataOperation)
        raise gs.CompileError(f"the in-memory operation must be one of {known}, not {name!r}")
    return InMemoryDataOperation(name)


@dataclass(frozen=True)
class TensorView:
    """Padding reads as `invalid_value`, and writes to it vanish."""

    tensor: gs.Tensor
    descriptor: TensorDescriptor
    invalid_value: Scalar = 0
    guaranteed_vector_length: int = 1
    """For tile windows: how many elements of the tensor's last dim may move together."""
    dst_in_mem_op: InMemoryDataOperation = InMemoryDataOperation.SET
    """What `update_tile` does."""

    @property
    def shape(self) -> Index:
        return self.descriptor.lengths

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype

    @property
    def in_registers(self) -> bool:
        return self.tensor.space == "register"

    def __repr__(self) -> str:
        return f"<CK view of {self.tensor.name}: {self.dtype} {self.shape}>"

    def __getitem__(self, index: Integer | Index) -> Scalar:
        return self.read(index if isinstance(index, tuple) else (index,), 0, 1)[0]

    def __setitem__(self, index: Integer | Index, value: Scalar) -> None:
        self.write(index if isinstance(index, tuple) else (index,), 0, [value])

    def read(self, index: Index, dim: int, count: int) -> list[Scalar]:
        """`count` elements along `dim`, in as few instructions as can hold them."""
        width = self._width(count)
        starts = (along(index, dim, first) for first in range(0, count, width))
        return [value for start in starts for value in _read(self, start, dim, width)]

    def write(
        self,
        index: Index,
        dim: int,
        values: Sequence[Scalar],
        operation: InMemoryDataOperation = InMemoryDataOperation.SET,
    ) -> None:
        values = [type_convert(value, self.dtype) for value in values]
        width = self._width(len(values))
        for first in range(0, len(values), width):
            _write(self, along(index, dim, first), dim, values[first : first + width], operation)

    def _width(self, count: int) -> int:
        """Registers have no vectors: a thread gathers them in any order for free."""
        return 1 if self.in_registers else min(count, _WIDEST_ACCESS // self.dtype.itemsize)


type Viewable = gs.Tensor | TensorView


def as_view(tensor: Viewable) -> TensorView:
    if isinstance(tensor, TensorView):
        return tensor
    if not isinstance(tensor, gs.Tensor):
        raise gs.CompileError(f"expected a tensor or a tensor view, not {type(tensor).__name__}")
    return TensorView(tensor, TensorDescriptor(tensor.layout, tensor.shape))


def make_tensor_view(
    buffer: gs.Tensor, descriptor: TensorDescriptor, *, invalid_value: Scalar = 0
) -> TensorView:
    """The storage of `buffer`, addressed by `descriptor`."""
    if not isinstance(buffer, gs.Tensor) or not isinstance(descriptor, TensorDescriptor):
        raise gs.CompileError(
            "a view is made of a tensor and a descriptor, "
            f"not of {type(buffer).__name__} and {type(descriptor).__name__}"
        )
    return TensorView(gs.Tensor(buffer, descriptor.layout), descriptor, invalid_value)


def transform_tensor_view(
    tensor: Viewable,
    transforms: Sequence[Transform],
    lower_dims: Sequence[Sequence[int]],
    upper_dims: Sequence[Sequence[int]],
) -> TensorView:
    """As `transform_tensor_descriptor`, for a tensor or a view."""
    view = as_view(tensor)
    descriptor = transform_tensor_descriptor(view.descriptor, transforms, lower_dims, upper_dims)
    return replace(view, descriptor=descriptor)


def transform_each_dim(
    view: TensorView, transforms: Sequence[Transform], invalid_value: Scalar | None = None
) -> TensorView:
    """One transform on each dim. Without `invalid_value`, the view keeps its own."""
    dims = [[dim] for dim in range(len(transforms))]
    view = transform_tensor_view(view, transforms, dims, dims)
    return view if invalid_value is None else replace(view, invalid_value=invalid_value)


class VectorSpread(NamedTuple):
    """How things change from one element of a vector to the next."""

    offset: Spread
    validity: Variation
    may_change_row: bool  # of the tensor at the bottom


def spread_vector(
    descriptor: TensorDescriptor, index: Index, dim: int, width: int, trusted: int = 1
) -> VectorSpread:
    """Follow the `width` elements from `index` along `dim` down through a descriptor."""
    steps = Spread(0, tuple(range(width)), trusted)
    spread = along(tuple(map(steps.lift, index)), dim, steps)
    bottom, valid = descriptor.calculate_bottom_index(spread)
    irregular = any(isinstance(part, Spread) and part.unknowns for part in bottom)
    return VectorSpread(steps.lift(descriptor.layout(bottom)), Variation.NONE & valid, irregular)


def _read(view: TensorView, index: Index, dim: int, width: int) -> Sequence[Scalar]:
    tensor, start, whole, may_straddle = _locate(view, index, dim, width)
    if whole is True:
        return tensor.load(start, width)
    invalid = type_convert(view.invalid_value, view.dtype)
    values = (invalid,) * width if whole is False else tensor.load(start, width, whole)
    if may_straddle:
        return _read_singly_unless(whole, values, view, index, dim)
    if equals(view.invalid_value, 0):  # which a skipped load gives by itself
        return values
    return [gs.select(whole, value, invalid) for value in values]


@gs.device
def _read_singly_unless(
    whole: Condition, values: tuple[Scalar, ...], view: TensorView, index: Index, dim: int
) -> tuple[Scalar, ...]:
    if not whole:
        values = tuple(view[along(index, dim, step)] for step in gs.unroll(len(values)))
    return values


def _write(
    view: TensorView, index: Index, dim: int, values: list[Scalar], operation: InMemoryDataOperation
) -> None:
    if operation in (InMemoryDataOperation.SET, InMemoryDataOperation.ADD):
        tensor, start, whole, may_straddle = _locate(view, index, dim, len(values))
        if whole is not False:
            stored = values
            if operation is InMemoryDataOperation.ADD:
                stored = list(map(_add, tensor.load(start, len(values), whole), values))
            tensor.store(start, stored, whole)
        if may_straddle:
            _write_singly_unless(whole, values, view, index, dim, operation)
    else:
        for step, value in enumerate(values):
            _update_atomically(view, along(index, dim, step), value, operation)


@gs.device
def _write_singly_unless(
    whole: Condition,
    values: list[Scalar],
    view: TensorView,
    index: Index,
    dim: int,
    operation: InMemoryDataOperation,
) -> None:
    if not whole:
        for step, value in enumerate(values):
            _write(view, along(index, dim, step), dim, [value], operation)


@gs.device
def _update_atomically(
    view: TensorView, index: Index, value: Scalar, operation: InMemoryDataOperation
) -> None:
    tensor, element, valid, _ = _locate(view, index, 0, 1)
    atomic = gs.atomic_add if operation is InMemoryDataOperation.ATOMIC_ADD else gs.atomic_max
    if valid:
        atomic(tensor, element, value)


def _add(old: Scalar, value: Scalar) -> Scalar:
    wide = old.astype(np.float32) if old.dtype == BFLOAT16 else old
    return type_convert(wide + value, old.dtype)


class _Location(NamedTuple):
    tensor: gs.Tensor
    start: Index
    whole: Condition  # whether every element of the vector is valid
    may_straddle: bool = False  # whether some can be when others are not


def _locate(view: TensorView, index: Index, dim: int, width: int) -> _Location:
    tensor, descriptor = view.tensor, view.descriptor
    start, whole = descriptor.calculate_bottom_index(index)
    if whole is not False and any(isinstance(part, int) and part < 0 for part in start):
        raise gs.CompileError(
            f"the index {start} lies before the start of a tensor of shape {tensor.shape}: "
            "pad the view, or move the window"
        )
    if width == 1 or _is_plain_row(descriptor, dim):
        return _Location(tensor, start, whole)
    offset, validity, may_change_row = spread_vector(descriptor, index, dim, width)
    deciding = {Variation.NONE: [], Variation.RANGE: [width - 1], Variation.ANY: range(1, width)}
    for step in deciding[validity]:
        whole = both(whole, descriptor.is_valid(along(index, dim, step)))
    if not offset.is_consecutive:
        _require_adjacent(descriptor, index, dim, width, whole)
    elif may_change_row:  # a merge of packed rows
        tensor, start = gs.Tensor(tensor, width, tensor.layout(start)), (0,)
    return _Location(tensor, start, whole, validity is not Variation.NONE)


def _is_plain_row(descriptor: TensorDescriptor, dim: int) -> bool:
    """Whether `dim` has stride 1 and no transform, so that a vector needs no analysis."""
    layout = descriptor.layout
    return not descriptor.stages and isinstance(layout, gs.Layout) and equals(layout[dim].stride, 1)


@gs.device
def _require_adjacent(
    descriptor: TensorDescriptor, index: Index, dim: int, width: int, whole: Condition
) -> None:
    """Refuse a vector that skips. If that depends on a run-time origin, check it in the kernel."""
    offset = spread_vector(descriptor, index, dim, width, trusted=width).offset
    if not offset.is_consecutive:
        steps = tuple(delta - offset.deltas[0] for delta in offset.deltas)
        found = "are not always adjacent" if offset.unknowns else f"lie at offsets {steps}"
        raise gs.CompileError(
            f"a vector of {width} along dim {dim} would touch other elements: in a view of "
            f"{descriptor.lengths} on the layout {descriptor.layout}, its elements {found}. "
            "Take a dim of stride 1 as the vector dim, or fewer scalars per vector"
        )
    first = descriptor.calculate_offset(index)
    last = descriptor.calculate_offset(along(index, dim, width - 1))
    assert gs.select(whole, last - first, width - 1) == width - 1, (
        f"the {width} elements from {index} along dim {dim} are not adjacent in memory: "
        f"keep the window's origin a multiple of {width}"
    )
