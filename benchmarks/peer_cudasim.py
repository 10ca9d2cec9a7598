"""Times the kernels on Numba's simulator. Run it with NUMBA_ENABLE_CUDASIM=1 and the elements."""

from __future__ import annotations

import json
import sys
from typing import Any

import numpy as np
from numba import cuda
from problems import NAMES, elements_per_second, problem


@cuda.jit
def copy(x: Any, y: Any, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        y[i] = x[i]


@cuda.jit
def transpose(x: Any, y: Any, n: int) -> None:
    tile = cuda.shared.array((32, 32), np.float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.blockIdx.x * 32, cuda.blockIdx.y * 32
    for j in range(0, 32, 8):
        tile[ty + j, tx] = x[(row + ty + j) * n + column + tx]
    cuda.syncthreads()
    for j in range(0, 32, 8):
        y[(column + ty + j) * n + row + tx] = tile[tx, ty + j]


@cuda.jit
def tree_sum(x: Any, y: Any, n: int) -> None:
    partial = cuda.shared.array(256, np.float32)
    t = cuda.threadIdx.x
    partial[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    distance = 128
    while distance > 0:
        if t < distance:
            partial[t] += partial[t + distance]
        cuda.syncthreads()
        distance //= 2
    if t == 0:
        y[cuda.blockIdx.x] = partial[0]


def rate(name: str, elements: int) -> float:
    job = problem(name, elements)
    launch = globals()[name][job.grid, job.block]
    return elements_per_second(job, lambda y: launch(job.x, y, job.n), repeats=2)


if __name__ == "__main__":
    print(json.dumps({name: rate(name, int(sys.argv[1])) for name in NAMES}))
