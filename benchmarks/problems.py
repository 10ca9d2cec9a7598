"""The benchmarks' inputs and expected results, and the clock that every simulator is timed by."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NAMES = ("copy", "transpose", "tree_sum")


@dataclass
class Problem:
    """Every simulator launches `name[grid, block](x, y, n)`."""

    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    x: NDArray[np.float32]
    n: int
    expected: NDArray[np.float32]

    def output(self) -> NDArray[np.float32]:
        return np.full_like(self.expected, np.nan)

    def verify(self, y: NDArray[Any]) -> None:
        if not np.array_equal(y, self.expected):
            raise SystemExit(f"{self.name} gave a wrong result")


def problem(name: str, elements: int) -> Problem:
    """`elements` is a square number, and a multiple of 1024."""
    x = np.random.default_rng(0).integers(-8, 9, elements).astype(np.float32)
    if name == "transpose":
        side = math.isqrt(elements)
        return Problem(name, (side // 32,) * 2, (32, 8), x, side, x.reshape(side, side).T.ravel())
    expected = x if name == "copy" else x.reshape(-1, 256).sum(axis=1)
    return Problem(name, (elements // 256,), (256,), x, elements, expected)


def elements_per_second(job: Problem, launch: Callable[[NDArray[Any]], Any], repeats: int) -> float:
    """The best of `repeats` calls of `launch(output)`, whose result is checked."""
    y, best = job.output(), math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        launch(y)
        best = min(best, time.perf_counter() - start)
    job.verify(y)
    return job.x.size / best
