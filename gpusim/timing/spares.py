"""Large arrays that one launch hands on to the next.

The first touch of a page of fresh memory costs as much as timing a hundred instructions.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpusim.native.structs import aligned_zeros

_MOST = 6  # as many as one launch takes

_spares: list[NDArray[Any]] = []
_lock = threading.Lock()


def borrow(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """At least `length` items: zeros, or as they were handed back."""
    with _lock:
        fitting = [i for i, a in enumerate(_spares) if a.dtype == dtype and len(a) >= length]
        if fitting:
            return _spares.pop(min(fitting, key=lambda index: len(_spares[index])))
    return aligned_zeros(length, np.dtype(dtype))


def hand_back(array: NDArray[Any]) -> None:
    with _lock:
        _spares.append(array)
        del _spares[:-_MOST]
