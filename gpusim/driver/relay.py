"""Hands the engine's events to the timing model, on a second core once a launch proves long."""

from __future__ import annotations

import os
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from gpusim.timing.model import TimingModel

_BATCHES_IN_PLACE = 4  # a thread is not worth starting for fewer
_BATCHES_AHEAD = 8
_MOST_LOST = 0.003  # recent seconds without a core while helping, beyond which that hinders
_REMEMBERED = 0.98  # of those, from one batch to the next


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Relay:
    """The model gets the same batches in the same order, on whichever thread.

    The sender's thread has the less to do. It routes each batch, and helps while it is ahead.
    """

    def __init__(self, model: TimingModel) -> None:
        self.model, self.batches, self.lost = model, 0, 0.0
        self.worker: ThreadPoolExecutor | None = None
        self.pending: deque[Future[None]] = deque()

    def send(self, events: NDArray[np.int64], count: int) -> None:
        """The caller may reuse `events` at once."""
        batch = self.model.routed(events[:count])
        if self.batches == _BATCHES_IN_PLACE and _cores() > 1:
            self.model.expect_help()
            self.worker = ThreadPoolExecutor(1, "gpusim-timing")
        if self.worker is None:
            self.model.consume(batch)
        else:
            self.pending.append(self.worker.submit(self.model.consume, batch))
        self.batches += 1
        self.wait(_BATCHES_AHEAD)

    def wait(self, unfinished: int = 0) -> None:
        """Raises what `consume` raised."""
        while len(self.pending) > unfinished:
            self._help(self.batches - unfinished)
            self.pending.popleft().result()

    def _help(self, batches: int) -> None:
        """Unless other programs want the cores: each thread then spins while the other has none."""
        self.lost *= _REMEMBERED
        if self.lost < _MOST_LOST:
            idle = time.perf_counter() - time.thread_time()
            self.model.help(batches)
            self.lost += time.perf_counter() - time.thread_time() - idle

    def close(self) -> None:
        """Drop what is left, without waiting."""
        if self.worker:
            self.worker.shutdown(wait=False, cancel_futures=True)
