"""Arrays as their bits, and the short hashes of those that recordings and golden files hold."""

from __future__ import annotations

import hashlib
from typing import Any

from numpy.typing import NDArray

from gpusim.ir.types import UNSIGNED


def bits_of(array: NDArray[Any]) -> NDArray[Any]:
    """The elements in C's order, as unsigned integers."""
    return array.view(UNSIGNED[array.itemsize]).ravel()


def digest(*arrays: NDArray[Any]) -> str:
    state = hashlib.sha256()
    for array in arrays:
        state.update(bits_of(array).data)
    return state.hexdigest()[:16]
