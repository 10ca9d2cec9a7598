"""Times three kernels in our language, CUDA C++ and numba.cuda, and under Numba's own simulator.

    pip install -e ".[cuda]" && python benchmarks/ptx_speed.py

Each figure is the best of several launches, so compiling is left out.
"""

from __future__ import annotations

import argparse
import sys
from typing import Any

import peer_cudasim
from kernels import KERNELS
from problems import NAMES, elements_per_second, problem
from speed import HERE, MODES, peer_rates

import gpusim as gs


def rates(kernels: list[gs.Kernel], name: str, elements: int, options: Any) -> list[float]:
    """They take turns, so that a busy moment slows them all."""
    job = problem(name, elements)

    def rate(kernel: gs.Kernel) -> float:
        launch = kernel[job.grid, job.block]
        return elements_per_second(job, lambda y: launch(job.x, y, job.n, **options), repeats=1)

    rounds = [list(map(rate, kernels)) for _ in range(9)]
    return list(map(max, *rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--elements", type=int, default=1 << 22, help="a square multiple of 1024")
    elements = parser.parse_args().elements
    peer = peer_rates(sys.executable, HERE / "peer_cudasim.py", 1 << 12, NUMBA_ENABLE_CUDASIM="1")
    module = gs.load_cuda(HERE / "kernels.cu")
    print("| million elements a second | ours | CUDA C++ (time) | numba.cuda (speed-up) |")
    print("|---|---|---|---|")
    for name in NAMES:
        kernels = [KERNELS[name], module[name], gs.from_numba(getattr(peer_cudasim, name))]
        for label, (options, _) in MODES.items():
            ours, cpp, numba = rates(kernels, name, elements, options)
            print(
                f"| {name}, {label.removeprefix('gpusim: ')} | {ours / 1e6:.3g} | {cpp / 1e6:.3g} "
                f"({ours / cpp:.2f}x) | {numba / 1e6:.3g} ({numba / peer[name]:,.0f}x) |"
            )


if __name__ == "__main__":
    main()
