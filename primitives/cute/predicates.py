"""The flags that say which parts of a copy happen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import gpusim as gs
from gpusim.errors import CompileError
from gpusim.lang import promotion
from gpusim.lang.tracer import current
from gpusim.layout.integers import Integer, equals
from gpusim.layout.nested import Nested, flatten, show
from primitives.cute.identity import IdentityTensor, elem_less


@dataclass(frozen=True)
class InBounds:
    """A flag for each element of `where`: whether its coordinate is inside `shape`."""

    where: IdentityTensor
    shape: Nested

    def __call__(self, index: Integer) -> Any:
        return elem_less(self.where(index), self.shape)

    def of_vector(self, first: Integer, length: int) -> Any:
        """The flag of an atom: that of its first element, which its last must share."""
        inside = self(first)
        if self._may_cut(length):
            whole = promotion.exact(inside == self(first + length - 1))
            message = (
                f"the edge of the shape {show(self.shape)} cuts through a vector of {length} "
                "elements; use a narrower atom, or copy_if without one"
            )
            current().check(whole, "out-of-bounds", (message,))  # unlike an assert, it is free
        return inside

    def _may_cut(self, length: int) -> bool:
        """False if each extent is a multiple of what a vector spans along it."""
        spans = (axis(length - 1) + 1 for axis in self.where.axes)
        return not all(
            equals(span, 1) or (isinstance(extent, int) and equals(extent % span, 0))
            for extent, span in zip(flatten(self.shape), spans, strict=True)
        )


def in_bounds(where: IdentityTensor, shape: Nested = None) -> InBounds:
    """The predicate that leaves out an overhang.

    `where` is an identity tensor, tiled and partitioned as the source is. `shape` is by default
    the one that it was made with. The edge must not cut through the values of one atom.
    """
    if not isinstance(where, IdentityTensor):
        raise CompileError(f"in_bounds takes a part of a make_identity_tensor(...), not {where!r}")
    return InBounds(where, where.whole if shape is None else shape)


def read_flags(pred: Any) -> tuple[Callable[[Integer], Any], Integer | None]:
    """A predicate as a function of a linear index, and its number of flags if it has one."""
    if isinstance(pred, InBounds):
        return pred, pred.where.size
    if isinstance(pred, gs.Tensor):
        return pred.linear.__getitem__, pred.size
    if isinstance(pred, np.ndarray):
        pred = pred.ravel(order="F").tolist()
    if isinstance(pred, (list, tuple)):
        if any(isinstance(flag, (list, tuple)) for flag in pred):
            raise CompileError("a list of flags must be flat, in the order of the linear index")
        return _item_reader(pred), len(pred)
    if isinstance(pred, IdentityTensor):
        raise CompileError("an identity tensor holds coordinates; cute.in_bounds makes flags of it")
    if isinstance(pred, (int, np.bool_, np.integer, gs.Scalar)):
        return lambda _: pred, None
    if not callable(pred):
        raise CompileError(f"a predicate is a tensor, a list, a function or a flag, not {pred!r}")
    return pred, None


@gs.device
def _item_reader(flags: Any) -> Callable[[Integer], Any]:
    return lambda index: flags[index]
