"""Shared memory that a collective owns."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import gpusim as gs
from gpusim.lang.tracer import Tracer, current

_MADE: WeakKeyDictionary[Tracer, dict[Hashable, gs.Tensor]] = WeakKeyDictionary()


def shared_scratch(shape: Any, dtype: Any, part: Hashable = None) -> gs.Tensor:
    """As `gs.shared`, but the trips of an unrolled loop share one tensor, as a kept loop's do.

    `part` tells apart the tensors that one call in the source makes.
    """
    tracer = current()
    made = _MADE.setdefault(tracer, {})
    key = (tracer.stacks.site(), shape, dtype, part)
    if key not in made or _was_given_back(made[key], tracer):
        made[key] = gs.shared(shape, dtype)
    return made[key]


def _was_given_back(tensor: gs.Tensor, tracer: Tracer) -> bool:
    """A loop that is traced again first frees what its body allocated."""
    buffer: Any = tensor.storage
    later = tracer.buffers[buffer.number + 1 :]
    starts = [other.base.number for other in later if other.space == "shared"]
    return bool(min([tracer.reserved["shared"], *starts]) <= buffer.base.number)
