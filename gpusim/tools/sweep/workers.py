"""Getting an outcome for every configuration from an executor, whatever happens to its workers."""

from __future__ import annotations

import queue
import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from contextlib import ExitStack, closing
from typing import Any

from gpusim.driver.progress import Progress
from gpusim.tools.sweep.trial import CRASHED, Outcome, run_one

_ATTEMPTS = 2
_IDLE_SECONDS = 60  # after which a worker leaves, so that none outlives a parent that was killed
_BYTES_IN_FLIGHT = 1 << 28
_IN_FLIGHT = (16, 4096)  # configurations: at least and at most


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Its parent ends it.
    Progress.is_wanted = False


class LocalProcesses:
    """Each is a pool of its own, so a death fails only the call that the process was making.

    loky's processes do not import the main module, so a script needs no `__main__` guard.
    """

    def __init__(self, count: int | None) -> None:
        import loky

        self.count = count or loky.cpu_count()
        self._threads = futures.ThreadPoolExecutor(self.count)
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._pools: set[Any] = set()
        self._is_closed = False

    def _call(self, function: Callable[..., Outcome], *args: Any) -> Outcome:
        import loky

        try:
            pool = self._idle.get_nowait()
        except queue.Empty:
            pool = loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_start_worker)
            self._pools.add(pool)
        try:
            if self._is_closed:
                raise futures.CancelledError
            outcome: Outcome = pool.submit(function, *args).result()
        except BaseException:
            self._pools.discard(pool)
            pool.shutdown(kill_workers=True)
            raise
        self._idle.put(pool)
        return outcome

    def submit(self, function: Callable[..., Outcome], *args: Any) -> futures.Future[Outcome]:
        return self._threads.submit(self._call, function, *args)

    def close(self) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for pool in self._pools.copy():
            pool.shutdown(kill_workers=True)
        self._threads.shutdown()


def _crash(error: BaseException) -> Outcome:
    detail = " ".join(str(error).split())
    return Outcome(CRASHED, f"its worker died, {_ATTEMPTS} times. {type(error).__name__}: {detail}")


def outcomes(
    function: bytes, configurations: Sequence[tuple[bytes, bytes]], executor: Any, jobs: int | None
) -> Generator[tuple[int, Outcome], None, None]:
    """Each configuration's number and outcome, as they finish."""
    waiting, failures = deque(range(len(configurations))), [0] * len(configurations)
    running: dict[futures.Future[Outcome], tuple[int, Any]] = {}
    finished: queue.SimpleQueue[futures.Future[Outcome]] = queue.SimpleQueue()
    window = min(max(_BYTES_IN_FLIGHT // len(function), _IN_FLIGHT[0]), _IN_FLIGHT[1])
    given = executor
    with ExitStack() as stack:

        def local(broken: BaseException | None = None) -> LocalProcesses:
            if broken:
                words = f"the executor has failed ({broken}); local processes run the rest"
                warnings.warn(words, RuntimeWarning, stacklevel=4)
            return stack.enter_context(closing(LocalProcesses(jobs)))

        executor = local() if given is None else given
        stack.callback(lambda: [future.cancel() for future in running])
        while waiting or running:
            while waiting and len(running) < max(window, getattr(executor, "count", 0)):
                try:
                    future = executor.submit(run_one, function, *configurations[waiting[0]])
                except Exception as error:  # broken, shut down, or cut off from its scheduler
                    if executor is not given:
                        raise
                    executor = local(error)
                else:
                    running[future] = (waiting.popleft(), executor)
                    future.add_done_callback(finished.put)
            future = finished.get()
            number, owner = running.pop(future)
            failure = futures.CancelledError() if future.cancelled() else future.exception()
            if failure is None:
                yield number, future.result()
                continue
            # A pool that breaks fails all its calls, and none of them is known to be the cause.
            is_blameless = isinstance(failure, futures.BrokenExecutor | futures.CancelledError)
            if owner is given and is_blameless:
                executor = local(failure) if executor is given else executor
            else:
                failures[number] += 1
            if failures[number] < _ATTEMPTS:
                waiting.appendleft(number)
            else:
                yield number, _crash(failure)
