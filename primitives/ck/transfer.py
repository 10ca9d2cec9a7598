"""Tensor slice transfers: read a vector from each source, apply an operator, write the results.

This is upstream's v1r3, v2, v4, v6r1, v6r2, v6r3 and v7. They differ only in how many sources and
destinations they take, and in which of those are registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gpusim as gs
from gpusim.layout.integers import Integer
from primitives.ck.convert import Scalar
from primitives.ck.indices import Index
from primitives.ck.slice_window import Operator, SliceWindow, call_each, make_share, make_walk
from primitives.ck.view import Viewable


class ThreadGroupTensorSliceTransfer:
    """The block moves one slice of each tensor. Each thread takes one box of it.

    `element_op` takes an element of each source and returns one for each destination; without it,
    source i goes to destination i. The in-memory operation and the reset flags may be lists, with
    an item for each tensor. Threads past the cluster do nothing, and there is no barrier.
    """

    def __init__(
        self,
        srcs: Sequence[Viewable],
        src_origins: Sequence[Sequence[Integer]],
        dsts: Sequence[Viewable],
        dst_origins: Sequence[Sequence[Integer]],
        element_op: Operator | None = None,
        *,
        slice_lengths: Sequence[int],
        thread_cluster_lengths: Sequence[int] | None,
        thread_cluster_arrange_order: Sequence[int] | None = None,
        dim_access_order: Sequence[int] | None = None,
        vector_dim: int | None = None,
        scalar_per_vector: int = 1,
        dst_in_mem_op: str | Sequence[str] = "set",
        src_reset_coordinate_after_run: bool | Sequence[bool] = True,
        dst_reset_coordinate_after_run: bool | Sequence[bool] = True,
    ) -> None:
        self.share = make_share(slice_lengths, thread_cluster_lengths, thread_cluster_arrange_order)
        self.walk = make_walk(self.share.lengths, dim_access_order, vector_dim, scalar_per_vector)
        self.srcs = self._windows("src", srcs, src_origins, src_reset_coordinate_after_run, "set")
        self.dsts = self._windows(
            "dst", dsts, dst_origins, dst_reset_coordinate_after_run, dst_in_mem_op
        )
        self.element_op = _pass_through if element_op is None else element_op

    @gs.device
    def run(self) -> None:
        if self.share.active:
            for start in self.walk.starts:
                self._move_vector(start)
        for window in self.srcs + self.dsts:
            window.finish_run()

    def move_src_slice_window(self, number: int, step: Sequence[Integer]) -> None:
        _pick(self.srcs, number, "source").move(step)

    def move_dst_slice_window(self, number: int, step: Sequence[Integer]) -> None:
        _pick(self.dsts, number, "destination").move(step)

    def set_src_slice_origin(self, number: int, origin: Sequence[Integer]) -> None:
        _pick(self.srcs, number, "source").set_origin(self.share.origin_in(origin))

    def set_dst_slice_origin(self, number: int, origin: Sequence[Integer]) -> None:
        _pick(self.dsts, number, "destination").set_origin(self.share.origin_in(origin))

    def _move_vector(self, start: Index) -> None:
        vectors = [src.read(start) for src in self.srcs]
        results = map(self._one_for_each_dst, call_each(self.element_op, *vectors))
        for dst, vector in zip(self.dsts, zip(*results, strict=True), strict=False):
            dst.write(start, vector)

    def _one_for_each_dst(self, result: Any) -> Sequence[Scalar]:
        results = (
            result if isinstance(result, tuple | list) else () if result is None else (result,)
        )
        if len(results) != len(self.dsts):
            raise gs.CompileError(
                f"from {len(self.srcs)} sources, the element op gives {len(results)} results for "
                f"{len(self.dsts)} destinations: it must return one for each destination"
            )
        return results

    def _windows(
        self,
        side: str,
        tensors: Sequence[Viewable],
        origins: Sequence[Sequence[Integer]],
        resets: bool | Sequence[bool],
        operations: str | Sequence[str],
    ) -> list[SliceWindow]:
        if not isinstance(tensors, list | tuple):
            raise gs.CompileError(f"{side}s must be a list of tensors, even if there is only one")
        count = len(tensors)
        return [
            SliceWindow(tensor, self.share.origin_in(origin), self.walk, reset, operation)
            for tensor, origin, reset, operation in zip(
                tensors,
                _one_each(origins, count, f"{side}_origins"),
                _one_each(resets, count, f"{side}_reset_coordinate_after_run"),
                _one_each(operations, count, f"{side}_in_mem_op"),
                strict=True,
            )
        ]


class ThreadwiseTensorSliceTransfer(ThreadGroupTensorSliceTransfer):
    """Each thread moves a whole slice, from origins of its own. Any tensor may be registers."""

    def __init__(self, *tensors_and_op: Any, **options: Any) -> None:
        super().__init__(*tensors_and_op, thread_cluster_lengths=None, **options)


def _pass_through(*elements: Scalar) -> tuple[Scalar, ...]:
    return elements


def _one_each(option: Any, count: int, role: str) -> Sequence[Any]:
    if not isinstance(option, list | tuple):
        return [option] * count
    if len(option) != count:
        raise gs.CompileError(f"{role} has {len(option)} items for {count} tensors")
    return option


def _pick(windows: list[SliceWindow], number: int, side: str) -> SliceWindow:
    if not isinstance(number, int) or not 0 <= number < len(windows):
        raise gs.CompileError(
            f"there is no {side} {number}: give a constant from 0 to {len(windows) - 1}"
        )
    return windows[number]
