"""One thread's box of elements in one tensor: the part that all the transfers share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.convert import Scalar
from primitives.ck.curve import SpaceFillingCurve, make_cluster_descriptor
from primitives.ck.indices import (
    Condition,
    Index,
    along,
    as_index,
    constants,
    divide_exactly,
    is_power_of_two,
    permutation,
    plus,
    times,
)
from primitives.ck.view import Viewable, as_operation, as_view

type Operator = Callable[..., Any]

MAX_THREAD_ELEMENTS = 1 << 14
"""A thread's accesses are unrolled, as upstream, so their number is limited."""


@dataclass(frozen=True)
class Walk:
    """Where in its box each of a thread's vectors starts, in the order that it moves them."""

    starts: tuple[Index, ...]
    vector_dim: int
    width: int
    reset_step: Index


def make_walk(
    lengths: Sequence[int], order: Sequence[int] | None, vector_dim: int | None, width: int
) -> Walk:
    lengths = constants(lengths, "slice_lengths")
    if not lengths:
        raise gs.CompileError("a slice needs at least one dim; assign a single element directly")
    if vector_dim is None:
        vector_dim = len(lengths) - 1
    vector_dim, width = constants([vector_dim, width], "vector_dim and scalar_per_vector", least=0)
    if vector_dim >= len(lengths):
        raise gs.CompileError(f"vector_dim is {vector_dim}, but the slice has {len(lengths)} dims")
    if not is_power_of_two(width):
        raise gs.CompileError(f"scalar_per_vector must be a power of two, not {width}")
    require_unrollable(lengths)
    return _walk(lengths, permutation(order, "dim_access_order", len(lengths)), vector_dim, width)


@lru_cache(maxsize=256)
def _walk(lengths: tuple[int, ...], order: tuple[int, ...], vector_dim: int, width: int) -> Walk:
    curve = SpaceFillingCurve(lengths, order, along((1,) * len(lengths), vector_dim, width - 1))
    return Walk(tuple(curve), vector_dim, width, curve.reset_step)


def require_unrollable(lengths: tuple[int, ...]) -> None:
    if prod(lengths) > MAX_THREAD_ELEMENTS:
        raise gs.CompileError(
            f"each thread would take {lengths}, which is {prod(lengths)} elements; the limit is "
            f"{MAX_THREAD_ELEMENTS}. Use more threads, or move a smaller window in a loop"
        )


class SliceWindow:
    """A box that moves over a tensor.

    Without `reset_after_run`, a run leaves the window at its last access, and every move first
    steps back. That is right only while runs and moves alternate.
    """

    def __init__(
        self,
        tensor: Viewable,
        origin: Sequence[Integer],
        walk: Walk,
        reset_after_run: bool = True,
        in_mem_op: str = "set",
    ) -> None:
        self.view = as_view(tensor)
        rank = len(walk.reset_step)
        if len(self.view.shape) != rank:
            raise gs.CompileError(
                f"the slice has {rank} dims, but a tensor of shape {self.view.shape} "
                f"has {len(self.view.shape)}"
            )
        self.walk = walk
        self.reset_after_run = reset_after_run
        self.in_mem_op = as_operation(in_mem_op)
        self.set_origin(origin)

    def set_origin(self, origin: Sequence[Integer]) -> None:
        self.origin = as_index(origin, "the origin", len(self.view.shape))
        # Kept apart from the origin, so that a loop in which it returns to 0 does not carry it.
        self.drift: Index = (0,) * len(self.origin)

    def read(self, start: Index) -> list[Scalar]:
        return self.view.read(self._index(start), self.walk.vector_dim, self.walk.width)

    def write(self, start: Index, values: Sequence[Scalar]) -> None:
        self.view.write(self._index(start), self.walk.vector_dim, values, self.in_mem_op)

    def finish_run(self) -> None:
        if not self.reset_after_run:
            self.drift = plus(self.drift, self.walk.starts[-1])

    def move(self, step: Sequence[Integer]) -> None:
        self.origin = plus(self.origin, as_index(step, "the step", len(self.origin)))
        if not self.reset_after_run:
            self.drift = plus(self.drift, self.walk.reset_step)

    def _index(self, start: Index) -> Index:
        return plus(self.origin, plus(self.drift, start))


@dataclass(frozen=True)
class Share:
    """This thread's box in a slice that a group moves together. An idle thread is not active."""

    lengths: tuple[int, ...]
    begin: Index
    active: Condition

    def origin_in(self, slice_origin: Sequence[Integer]) -> Index:
        return plus(as_index(slice_origin, "the origin", len(self.begin)), self.begin)


def make_share(
    slice_lengths: Sequence[int],
    cluster_lengths: Sequence[int] | None = None,
    arrange_order: Sequence[int] | None = None,
) -> Share:
    """One box for each thread of the cluster. With no cluster, each thread takes a whole slice."""
    lengths = constants(slice_lengths, "slice_lengths")
    if cluster_lengths is None:
        return Share(lengths, (0,) * len(lengths), True)
    cluster_lengths = constants(cluster_lengths, "thread_cluster_lengths", len(lengths))
    cluster = make_cluster_descriptor(cluster_lengths, arrange_order)
    box = divide_exactly(lengths, "slice_lengths", cluster.lengths, "thread_cluster_lengths")
    if block_size() < cluster.element_size:
        raise gs.CompileError(
            f"thread_cluster_lengths {cluster.lengths} needs {cluster.element_size} threads, "
            f"but the block has only {block_size()}"
        )
    thread = thread_id()
    active = block_size() == cluster.element_size or thread < cluster.element_size
    return Share(box, times(cluster.calculate_bottom_index(thread), box), active)


def block_size() -> int:
    return int(gs.block_dim.x * gs.block_dim.y * gs.block_dim.z)


def thread_id() -> Integer:
    """This thread's number in its block."""
    index, size = gs.thread_idx, gs.block_dim
    return index.x + size.x * (index.y + size.y * index.z)


@gs.device
def call(operator: Operator, *operands: Any) -> Any:
    """Call a user's operator as device code would, so that `max` and `math.exp` work."""
    return operator(*operands)


@gs.device
def call_each(operator: Operator, *vectors: Iterable[Any]) -> list[Any]:
    """As `call`, on the first element of every vector, then on the second, and so on."""
    return [operator(*operands) for operands in zip(*vectors, strict=True)]
