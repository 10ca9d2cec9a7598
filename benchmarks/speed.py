"""Times whole launches of three kernels, beside Oclgrind, Numba's simulator and PoCL, on one core.

    sudo apt-get install oclgrind pocl-opencl-icd
    pip install -e ".[bench]" && python benchmarks/speed.py

Oclgrind's time grows in proportion to the elements, so by default it is given a 64th of them.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from kernels import KERNELS
from problems import NAMES, elements_per_second, problem

HERE = Path(__file__).parent
OCLGRIND, OCLGRIND_RACES = "Oclgrind", "Oclgrind --data-races"
# Each of gpusim's modes, with its options and the peer that does the same work.
MODES = {
    "gpusim: values and counters": ({"check": False, "timing": False}, OCLGRIND),
    "gpusim: with timing": ({"check": False}, OCLGRIND),
    "gpusim: with checks": ({"timing": False}, OCLGRIND_RACES),
    "gpusim: defaults": ({}, OCLGRIND),
}

Rates = dict[str, float]


def gpusim_rate(name: str, elements: int, options: dict[str, Any]) -> float:
    job = problem(name, elements)
    launch = KERNELS[name][job.grid, job.block]
    return elements_per_second(job, lambda y: launch(job.x, y, job.n, **options), repeats=4)


def peer_rates(*command: Any, **environment: str) -> Rates:
    result = subprocess.run(
        list(map(str, command)), env=os.environ | environment, capture_output=True, text=True
    )
    if result.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    rates: Rates = json.loads(result.stdout)
    return rates


def all_peers(elements: int, oclgrind_elements: int) -> dict[str, Rates]:
    if not shutil.which("oclgrind"):
        raise SystemExit("oclgrind is not installed; see the top of this file")
    opencl = (sys.executable, HERE / "peer_opencl.py")
    oclgrind, work = ("oclgrind", "--num-threads", 1), ("Oclgrind", oclgrind_elements, 2)
    return {
        OCLGRIND: peer_rates(*oclgrind, *opencl, *work),
        OCLGRIND_RACES: peer_rates(*oclgrind, "--data-races", *opencl, *work),
        "Numba's simulator": peer_rates(
            sys.executable, HERE / "peer_cudasim.py", 1 << 12, NUMBA_ENABLE_CUDASIM="1"
        ),
        "PoCL (native code)": peer_rates(
            *opencl, "Portable", elements, 4, POCL_MAX_PTHREAD_COUNT="1"
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--elements", type=int, default=1 << 24, help="a square multiple of 1024")
    parser.add_argument("--oclgrind-elements", type=int, default=1 << 18)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    peers = all_peers(options.elements, options.oclgrind_elements)
    print(f"| million elements a second | {' | '.join(NAMES)} |\n|---|{'---|' * len(NAMES)}")
    for label, rates in peers.items():
        print(f"| {label} | {' | '.join(f'{rates[name] / 1e6:.3g}' for name in NAMES)} |")
    for label, (mode, peer) in MODES.items():
        ours = {name: gpusim_rate(name, options.elements, mode) for name in NAMES}
        cells = (f"{ours[n] / 1e6:.3g} ({ours[n] / peers[peer][n]:,.0f}x)" for n in NAMES)
        print(f"| {label} (times {peer}) | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
