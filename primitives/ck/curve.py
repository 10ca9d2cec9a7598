"""Two orders: in which a thread visits its elements, and in which threads fill a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.indices import (
    Index,
    constants,
    divide_exactly,
    permutation,
    restore_order,
    times,
    to_digits,
)


@dataclass(frozen=True, init=False)
class SpaceFillingCurve:
    """Visits a box, `scalars_per_access` elements at a time. Iterating gives each access's index.

    `dim_access_order` lists the dims from slowest to fastest. A snake turns round at the end of
    each row, so that every step moves along a single dim.
    """

    dim_access_order: tuple[int, ...]
    scalars_per_access: tuple[int, ...]
    access_lengths: tuple[int, ...]
    snake_curved: bool

    def __init__(
        self,
        tensor_lengths: Sequence[int],
        dim_access_order: Sequence[int] | None = None,
        scalars_per_access: Sequence[int] | None = None,
        snake_curved: bool = True,
    ) -> None:
        lengths = constants(tensor_lengths, "the slice's lengths")
        if scalars_per_access is None:
            scalars_per_access = [1] * len(lengths)
        scalars = constants(scalars_per_access, "scalars_per_access", len(lengths))
        vars(self).update(
            dim_access_order=permutation(dim_access_order, "dim_access_order", len(lengths)),
            scalars_per_access=scalars,
            access_lengths=divide_exactly(
                lengths, "a thread's slice", scalars, "the scalars per access"
            ),
            snake_curved=snake_curved,
        )

    @property
    def num_access(self) -> int:
        return prod(self.access_lengths)

    def get_index(self, access: int) -> Index:
        """The element at which access number `access` starts."""
        if not 0 <= access < self.num_access:
            raise gs.CompileError(f"a curve of {self.num_access} accesses has no access {access}")
        lengths = [self.access_lengths[dim] for dim in self.dim_access_order]
        digits = []
        row = 0  # how many rows of this dim the curve has finished
        for digit, length in zip(to_digits(access, lengths), lengths, strict=True):
            backwards = self.snake_curved and row % 2 == 1
            digits.append(length - 1 - digit if backwards else digit)
            row = row * length + digit
        return times(restore_order(digits, self.dim_access_order), self.scalars_per_access)

    def get_step_between(self, first: int, second: int) -> Index:
        start, end = self.get_index(first), self.get_index(second)
        return tuple(to - at for at, to in zip(start, end, strict=True))

    def get_forward_step(self, access: int) -> Index:
        return self.get_step_between(access, access + 1)

    def get_backward_step(self, access: int) -> Index:
        return self.get_step_between(access, access - 1)

    @property
    def reset_step(self) -> Index:
        """The step from the last access back to the first."""
        return self.get_step_between(self.num_access - 1, 0)

    def __iter__(self) -> Iterator[Index]:
        return map(self.get_index, range(self.num_access))


@dataclass(frozen=True)
class ClusterDescriptor:
    """A grid of threads. `arrange_order` lists its dims from slowest to fastest."""

    lengths: tuple[int, ...]
    arrange_order: tuple[int, ...]

    @property
    def element_size(self) -> int:
        return prod(self.lengths)

    def calculate_bottom_index(self, thread: Integer) -> Index:
        """The place of a thread in the grid."""
        digits = to_digits(thread, [self.lengths[dim] for dim in self.arrange_order])
        return restore_order(digits, self.arrange_order)


def make_cluster_descriptor(
    lengths: Sequence[int], arrange_order: Sequence[int] | None = None
) -> ClusterDescriptor:
    lengths = constants(lengths, "thread_cluster_lengths")
    order = permutation(arrange_order, "thread_cluster_arrange_order", len(lengths))
    return ClusterDescriptor(lengths, order)
