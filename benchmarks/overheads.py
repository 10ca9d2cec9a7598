"""What launches cost beyond the large benchmarks: small ones, a new process, a second core, growth,
and each catalog entry. All are with the default options, checks and timing included.
"""

from __future__ import annotations

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernels import KERNELS
from problems import NAMES, problem

HERE = Path(__file__).parent
SIMULATOR = {"NUMBA_ENABLE_CUDASIM": "1"}
# A program of a few launches of one block, for each simulator. It prints its fastest launch.
SMALL = """
import time, numpy as np
from {} import copy
x, y, best = np.ones(256, np.float32), np.zeros(256, np.float32), 1
for _ in range({}):
    start = time.perf_counter()
    copy[1, 256](x, y, 256)
    best = min(best, time.perf_counter() - start)
print(best)
"""
# One launch. It prints its seconds, and the growth of the peak memory over the arrays' own.
GROWTH = """
import resource, time, numpy as np
from kernels import copy
copy[1, 256](np.ones(256, np.float32), np.ones(256, np.float32), 256)
x, y = np.ones({0}, np.float32), np.ones({0}, np.float32)
before, start = resource.getrusage(0).ru_maxrss, time.perf_counter()
copy[x.size // 256, 256](x, y, x.size)
print(time.perf_counter() - start, (resource.getrusage(0).ru_maxrss - before) * 1024)
"""


def fastest(action: Callable[[], Any], repeats: int = 3) -> float:
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        best = min(best, time.perf_counter() - start)
    return best


def child(program: str, environment: dict[str, str]) -> list[float]:
    command, env = [sys.executable, "-c", program], os.environ | environment
    return list(map(float, subprocess.check_output(command, cwd=HERE, env=env).split()))


def small_launches() -> None:
    peers = (("kernels", {}), ("peer_cudasim", SIMULATOR))
    ours, theirs = (child(SMALL.format(module, 30), env)[0] for module, env in peers)
    print(
        f"a repeated launch of 256 threads: {ours * 1e3:.2f} ms; "
        f"Numba's simulator {theirs * 1e3:.1f} ms ({theirs / ours:.1f}x)"
    )
    ours, theirs = (
        fastest(lambda m=module, e=env: child(SMALL.format(m, 1), e)) for module, env in peers
    )
    print(
        f"a new process to its first result: {ours:.2f} s; "
        f"Numba's simulator {theirs:.2f} s ({ours / theirs:.1f}x as long)"
    )


def growth() -> None:
    small, large = (min(child(GROWTH.format(n), {}) for _ in range(3)) for n in (10**7, 10**8))
    print(
        f"ten times the grid: {large[0] / small[0]:.1f}x the time, and "
        f"{(large[1] - small[1]) / (10**8 - 10**7):.1f} more bytes for each float32 written"
    )


def benchmark_kernels() -> float:
    """Returns the most seconds that one of them takes for a warp instruction, on one core."""
    cores, slowest = os.sched_getaffinity(0), 0.0
    for name in NAMES:
        job = problem(name, 1 << 24)
        launch, y = KERNELS[name][job.grid, job.block], job.output()
        instructions, seconds = launch(job.x, y, job.n).counters.instructions, []
        for allowed in ({max(cores)}, cores):
            os.sched_setaffinity(0, allowed)
            seconds.append(fastest(lambda: launch(job.x, y, job.n)))  # noqa: B023
        slowest = max(slowest, seconds[0] / instructions)
        print(
            f"{name}: {seconds[0] / instructions * 1e9:.0f} ns an instruction; "
            f"a second core gives {seconds[0] / seconds[1]:.2f}x"
        )
    return slowest


def catalog_entries(benchmark: float) -> None:
    from primitives import catalog

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = []
    for entry in catalog.ENTRIES.values():
        case = entry.case()
        instructions, seconds = case.run().counters.instructions, fastest(case.run)
        rows.append((seconds / instructions, seconds, instructions, entry.name))
    for each, seconds, instructions, name in sorted(rows, reverse=True):
        print(
            f"{name}: {instructions:,} instructions in {seconds * 1e3:.0f} ms, "
            f"each {each / benchmark:.1f}x the slowest benchmark kernel's"
        )


if __name__ == "__main__":
    small_launches()
    growth()
    catalog_entries(benchmark_kernels())
