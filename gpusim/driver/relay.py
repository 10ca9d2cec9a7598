"""Hands the engine's events to the timing model, on a second core once a launch proves long."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

Batch = NDArray[np.int64]

_BATCHES_IN_PLACE = 4  # a thread is not worth starting for fewer
_BATCHES_AHEAD = 8


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Relay:
    """`consume` gets the same batches in the same order, on whichever thread.

    `prepare` copies each on the sender's thread, which has the less to do.
    """

    def __init__(self, prepare: Callable[[Batch], Batch], consume: Callable[[Batch], None]) -> None:
        self.prepare, self.consume, self.batches = prepare, consume, 0
        self.worker: ThreadPoolExecutor | None = None
        self.pending: deque[Future[None]] = deque()

    def send(self, events: Batch, count: int) -> None:
        """The caller may reuse `events` at once."""
        batch = self.prepare(events[:count])
        self.batches += 1
        if self.batches == _BATCHES_IN_PLACE + 1 and _cores() > 1:
            self.worker = ThreadPoolExecutor(1, "gpusim-timing")
        if self.worker is None:
            self.consume(batch)
            return
        self.wait(_BATCHES_AHEAD)
        self.pending.append(self.worker.submit(self.consume, batch))

    def wait(self, unfinished: int = 0) -> None:
        """Raises what `consume` raised."""
        while len(self.pending) > unfinished:
            self.pending.popleft().result()

    def close(self) -> None:
        """Drop what is left, without waiting."""
        if self.worker:
            self.worker.shutdown(wait=False, cancel_futures=True)
