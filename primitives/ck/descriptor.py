"""Tensor descriptors: a strided array at the bottom, and stages of transforms stacked on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import gpusim as gs
from gpusim.layout import row_major
from gpusim.layout.integers import Integer
from primitives.ck.indices import (
    Condition,
    Index,
    as_index,
    both,
    constants,
    permutation,
    restore_order,
)
from primitives.ck.transforms import Transform, as_lengths


class Link(NamedTuple):
    """A transform, with the dims that it takes from the stage below and those that it makes."""

    transform: Transform
    lower_dims: tuple[int, ...]
    upper_dims: tuple[int, ...]


@dataclass(frozen=True)
class TensorDescriptor:
    """Maps a visible index down through `stages` to an index of `layout`, and so to an offset."""

    layout: gs.Layout | gs.SwizzledLayout
    lengths: Index
    stages: tuple[tuple[Link, ...], ...] = ()

    @property
    def rank(self) -> int:
        return len(self.lengths)

    @property
    def element_size(self) -> Integer:
        """The number of visible elements, padding included."""
        return prod(self.lengths)

    @property
    def element_space_size(self) -> Integer:
        """The number of elements that a buffer must hold."""
        return self.layout.cosize

    def calculate_bottom_index(self, index: Sequence[Integer]) -> tuple[Index, Condition]:
        """The index into `layout`, and whether it names an element rather than padding."""
        upper = as_index(index, "the index", self.rank)
        valid: Condition = True
        for stage in reversed(self.stages):
            lower: dict[int, Integer] = {}
            for transform, lower_dims, upper_dims in stage:
                part = tuple(upper[dim] for dim in upper_dims)
                valid = both(valid, transform.is_valid(part))
                lower.update(zip(lower_dims, transform.calculate_lower_index(part), strict=True))
            upper = tuple(lower[dim] for dim in range(len(lower)))
        return upper, valid

    def calculate_offset(self, index: Sequence[Integer]) -> Integer:
        return self.layout(self.calculate_bottom_index(index)[0])

    def is_valid(self, index: Sequence[Integer]) -> Condition:
        return self.calculate_bottom_index(index)[1]


def make_naive_tensor_descriptor(
    lengths: Sequence[Integer], strides: Sequence[Integer]
) -> TensorDescriptor:
    """`offset = sum(index * strides)`, in elements."""
    lengths = as_lengths(lengths, "a descriptor's lengths")
    strides = as_index(strides, "a descriptor's strides", len(lengths))
    return TensorDescriptor(gs.Layout(lengths, strides), lengths)


def make_naive_tensor_descriptor_packed(lengths: Sequence[Integer]) -> TensorDescriptor:
    """Row-major, with no gaps."""
    lengths = as_lengths(lengths, "a descriptor's lengths")
    return TensorDescriptor(row_major(lengths), lengths)


def transform_tensor_descriptor(
    descriptor: TensorDescriptor,
    transforms: Sequence[Transform],
    lower_dims: Sequence[Sequence[int]],
    upper_dims: Sequence[Sequence[int]],
) -> TensorDescriptor:
    """Add a stage: transform i takes the old dims `lower_dims[i]` and makes `upper_dims[i]`."""
    if not len(transforms) == len(lower_dims) == len(upper_dims):
        raise gs.CompileError(
            f"{len(transforms)} transforms came with {len(lower_dims)} lists of lower dims and "
            f"{len(upper_dims)} of upper dims: give one of each for every transform"
        )
    stage = tuple(map(_link, transforms, lower_dims, upper_dims))
    taken = [dim for link in stage for dim in link.lower_dims]
    made = [dim for link in stage for dim in link.upper_dims]
    permutation(taken, "a stage's lower dims", descriptor.rank)
    permutation(made, "a stage's upper dims", len(made))
    lengths = [length for link in stage for length in link.transform.upper_lengths]
    return TensorDescriptor(
        descriptor.layout, restore_order(lengths, made), (*descriptor.stages, stage)
    )


def _link(transform: Transform, lower_dims: Sequence[int], upper_dims: Sequence[int]) -> Link:
    if not isinstance(transform, Transform):
        raise gs.CompileError(f"{transform!r} is not the result of a ck.make_*_transform function")
    name = type(transform).__name__.lower()
    return Link(
        transform,
        constants(lower_dims, f"the {name}'s lower dims", transform.lower_rank, least=0),
        constants(upper_dims, f"the {name}'s upper dims", len(transform.upper_lengths), least=0),
    )
