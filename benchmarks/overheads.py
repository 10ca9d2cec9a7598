"""What launches cost beyond the large benchmarks: small ones, a new process, a second core, growth,
and each catalog entry. All are with the default options, checks and timing included.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kernels import KERNELS
from problems import NAMES, problem

import gpusim as gs
from primitives import catalog

HERE = Path(__file__).parent
MACHINES = ("h100", "mi300x")
LARGE = 1_000_000  # warp instructions
SIZES = ("n", "rows", "blocks", "waves", "length")  # one of which sets an entry's grid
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
y[::100] = {1}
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
    for output, hundredth in (("a blank array", 1), ("an array that holds data", 2)):
        programs = (GROWTH.format(n, hundredth) for n in (10**7, 10**8))
        small, large = (min(child(program, {}) for _ in range(3)) for program in programs)
        print(
            f"ten times the grid, into {output}: {large[0] / small[0]:.1f}x the time, and "
            f"{(large[1] - small[1]) / (10**8 - 10**7):.1f} more bytes for each float32 written"
        )


def benchmark_kernels(machine: str) -> float:
    """Returns the most seconds that one of them takes for a warp instruction, on one core."""
    cores, slowest = os.sched_getaffinity(0), 0.0
    for name in NAMES:
        job = problem(name, 1 << 24)
        launch = functools.partial(KERNELS[name][job.grid, job.block], machine=machine)
        y = job.output()
        instructions, seconds = launch(job.x, y, job.n).counters.instructions, []
        for allowed in ({max(cores)}, cores):
            os.sched_setaffinity(0, allowed)
            seconds.append(fastest(lambda: launch(job.x, y, job.n)))  # noqa: B023
        slowest = max(slowest, seconds[0] / instructions)
        print(
            f"{name} on {machine}: {seconds[0] / instructions * 1e9:.0f} ns an instruction; "
            f"a second core gives {seconds[0] / seconds[1]:.2f}x"
        )
    return slowest


def _each_instruction(case: catalog.Case) -> tuple[float, int]:
    instructions = case.run().counters.instructions
    return fastest(case.run) / instructions, instructions


def _enlarged(entry: catalog.Entry, machine: str, **settings: Any) -> catalog.Case:
    """With at least `LARGE` warp instructions, by more blocks."""
    size = next(name for name in SIZES if name in entry.parameters)
    case = entry.case(machine, **settings)
    factor = -(-LARGE // case.run(check=False, timing=False).counters.instructions)
    return entry.case(machine, **settings, **{size: entry.parameters[size] * factor})


def _large_cases(entry: catalog.Entry) -> Iterator[tuple[str, catalog.Case]]:
    """On each machine that has its instructions, in its own type and in float16 or float32."""
    own = entry.parameters.get("dtype")
    others = [{"dtype": "float32" if own == "float16" else "float16"}] if own else []
    for machine, settings in itertools.product(MACHINES, [{}, *others]):
        with contextlib.suppress(gs.Error):
            yield " ".join([machine, *settings.values()]), _enlarged(entry, machine, **settings)


def catalog_entries(benchmarks: dict[str, float]) -> None:
    """Each entry's time for a warp instruction, over the slowest benchmark kernel's there."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for entry in catalog.ENTRIES.values():
        each, instructions = _each_instruction(entry.case())
        large = (
            f"{name} {_each_instruction(case)[0] / benchmarks[name.split()[0]]:.1f}x"
            for name, case in _large_cases(entry)
        )
        print(
            f"{entry.name}: {each / benchmarks[entry.usual_machine]:.1f}x at its default size "
            f"({instructions:,} instructions in {each * instructions * 1e3:.1f} ms); "
            f"large: {', '.join(large)}"
        )


if __name__ == "__main__":
    small_launches()
    growth()
    catalog_entries({machine: benchmark_kernels(machine) for machine in MACHINES})
