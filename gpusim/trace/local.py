"""A thread's tensors in local memory at any step, rebuilt from its stores."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusim.lower.program import ALLOCATION_SHIFT, LOCAL
from gpusim.trace.accesses import batches
from gpusim.trace.header import Buffer, Header
from gpusim.trace.log import Indices, Log
from gpusim.trace.shared import UNWRITTEN, elements_of, with_stores

START = LOCAL << ALLOCATION_SHIFT
_FIRST_STORES = 64


def local_tensor(header: Header, log: Log, stores: Indices, buffer: Buffer, thread: int) -> Any:
    """Its elements after the warp's `stores`, masked where nothing has written them.

    Only as many of the latest are read as it takes.
    """
    start, count = buffer.address + thread * buffer.thread_stride, _FIRST_STORES
    blank = np.full(int(buffer.layout.cosize) * buffer.dtype.itemsize, UNWRITTEN, np.int16)
    while True:
        image = with_stores(blank, start, batches(header, log, stores[-count:]))
        values = elements_of(buffer, image)
        if count >= len(stores) or not values.mask.any():
            return values
        count *= 8
