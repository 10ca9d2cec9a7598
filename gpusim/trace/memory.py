"""A block's shared memory and a thread's local memory at any step, rebuilt from the stores."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.lower.program import ALLOCATION_SHIFT, LOCAL, SHARED
from gpusim.machines.occupancy import round_up
from gpusim.trace.accesses import Accesses, batches
from gpusim.trace.header import Buffer, Header, offsets_of
from gpusim.trace.log import Indices, Log

SHARED_START = SHARED << ALLOCATION_SHIFT
LOCAL_START = LOCAL << ALLOCATION_SHIFT
UNWRITTEN = -1
_MOST_SNAPSHOTS = 256
_LEAST_INTERVAL = 256
_FIRST_STORES = 64

Image = NDArray[np.int16]


def _with_stores(image: Image, start: int, stores: Iterable[Accesses]) -> Image:
    """A copy of the bytes from the address `start` on, after some stores."""
    image, parts = image.copy(), []
    for batch in stores:
        active = batch.active & (batch.addresses > start - batch.op.size)
        active &= batch.addresses < start + len(image)
        places = (batch.addresses[active] - start)[:, None] + np.arange(batch.op.size)
        order = np.repeat(batch.rows[np.nonzero(active)[0]], batch.op.size)
        parts.append((order, places.ravel(), batch.data()[active].ravel()))
    if parts:
        order, places, data = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(order, kind="stable")
        order = order[(places[order] >= 0) & (places[order] < len(image))]
        image[places[order]] = data[order]  # of repeated places, the last stays
    return image


def _elements_of(buffer: Buffer, image: Image) -> Any:
    """From the bytes that start at its address. They are masked where nothing wrote them."""
    size = buffer.dtype.itemsize
    data = image[offsets_of(buffer.layout)[..., None] * size + np.arange(size)]
    values = np.ascontiguousarray(data, np.uint8).view(buffer.dtype)[..., 0]
    return np.ma.array(values, mask=(data == UNWRITTEN).any(axis=-1))


class SharedMemory:
    """It keeps snapshots, so that any step is only a few stores from one."""

    def __init__(self, header: Header, log: Log, stores: Indices) -> None:
        self._header, self._log, self._stores = header, log, stores[stores < header.executed]
        size = max((b.end - SHARED_START for b in header.buffers if b.space == "shared"), default=0)
        self._snapshots: list[Image] = [np.full(round_up(size, 16), UNWRITTEN, np.int16)]
        self._interval = max(_LEAST_INTERVAL, len(stores) // _MOST_SNAPSHOTS)
        self._latest = 0, self._snapshots[0]  # the last image made, and how many stores it has

    def _after(self, image: Image, stores: Indices) -> Image:
        return _with_stores(image, SHARED_START, batches(self._header, self._log, stores))

    def bytes(self, before: int) -> Image:
        """Before the instruction with this index. A byte that nothing wrote is UNWRITTEN."""
        count, interval = int(self._stores.searchsorted(before)), self._interval
        while len(self._snapshots) <= count // interval:
            start = (len(self._snapshots) - 1) * interval
            stores = self._stores[start : start + interval]
            self._snapshots.append(self._after(self._snapshots[-1], stores))
        done, image = self._latest
        if not count - count % interval <= done <= count:
            done, image = count - count % interval, self._snapshots[count // interval]
        if done < count:
            image = self._after(image, self._stores[done:count])
        self._latest = count, image
        return image

    def tensor(self, buffer: Buffer, before: int) -> Any:
        """Its elements, masked where nothing has written them."""
        return _elements_of(buffer, self.bytes(before)[buffer.address - SHARED_START :])


def local_tensor(header: Header, log: Log, stores: Indices, buffer: Buffer, thread: int) -> Any:
    """Its elements after the warp's `stores`, masked where nothing has written them.

    Only as many of the latest are read as it takes.
    """
    start, count = buffer.address + thread * buffer.thread_stride, _FIRST_STORES
    blank = np.full(int(buffer.layout.cosize) * buffer.dtype.itemsize, UNWRITTEN, np.int16)
    while True:
        image = _with_stores(blank, start, batches(header, log, stores[-count:]))
        values = _elements_of(buffer, image)
        if count >= len(stores) or not values.mask.any():
            return values
        count *= 8
