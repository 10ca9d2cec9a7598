"""The card's own counters, from Nsight Compute.

It profiles whole processes, so launches are put in a folder, and this module, run as a program,
repeats them.
"""

from __future__ import annotations

import csv
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpusim.cuda import backend
from gpusim.cuda.launches import CardLaunch
from gpusim.errors import DeviceError

_GLOBAL = "l1tex__t_{}_pipe_lsu_mem_global_op_{}.sum"
_OPS = {"load": ("ld",), "store": ("st",), "atomic": ("atom", "red")}

Metrics = Mapping[str, tuple[str, ...]]

METRICS: Metrics = {
    **{
        f"global_{name}_{unit}": tuple(_GLOBAL.format(unit, op) for op in ops)
        for name, ops in _OPS.items()
        for unit in ("requests", "sectors")
    },
    "shared_load_wavefronts": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",),
    "shared_store_wavefronts": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",),
    "bank_conflicts": tuple(
        f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")
    ),
    "cycles": ("gpc__cycles_elapsed.max",),
}
"""Each of the simulator's counters, as a sum of Nsight Compute's metrics."""


class ProfilerError(DeviceError):
    """Nsight Compute is missing, or may not read the counters."""


def _ncu(*args: str) -> str:
    program = shutil.which("ncu")
    if program is None:
        raise ProfilerError("Nsight Compute (ncu) is not on the PATH")
    root = str(Path(__file__).parents[2])
    paths = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "LC_ALL": "C"}
    done = subprocess.run(
        [program, *args], capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode:
        lines = (done.stdout + done.stderr).splitlines() or [f"status {done.returncode}"]
        cause = next((line for line in lines if "ERROR" in line), lines[-1])
        raise ProfilerError(f"Nsight Compute failed: {cause.removeprefix('==ERROR== ')}")
    return done.stdout


def version() -> str:
    return _ncu("--version").rpartition("Version")[2].strip().partition(" ")[0]


def set_aside(launch: CardLaunch, file: Path) -> None:
    file.write_bytes(pickle.dumps(launch))


def parse(report: str, launches: int, wanted: Metrics = METRICS) -> list[dict[str, int]]:
    """The counters of each launch, from Nsight Compute's CSV."""
    table = [line for line in report.splitlines() if line.startswith('"')]
    readings: dict[str, dict[str, str]] = {}
    for row in csv.DictReader(table):
        readings.setdefault(row["ID"], {})[row["Metric Name"]] = row["Metric Value"]
    if len(readings) != launches:
        raise ProfilerError(f"Nsight Compute profiled {len(readings):,} of {launches:,} launches")
    try:
        return [
            {
                name: sum(round(float(reading[metric].replace(",", ""))) for metric in metrics)
                for name, metrics in wanted.items()
            }
            for reading in readings.values()
        ]
    except (KeyError, ValueError) as error:
        raise ProfilerError(f"Nsight Compute could not read a metric here: {error}") from None


def profile(
    files: Sequence[Path], wanted: Metrics = METRICS, repeats: int = 1
) -> list[dict[str, int]]:
    """Run each launch that was set aside, from empty caches and at the card's own clocks."""
    metrics = ",".join(metric for group in wanted.values() for metric in group)
    options = ["--csv", "--print-units=base", "--cache-control=all", "--clock-control=none"]
    program = [sys.executable, "-m", __spec__.name, str(repeats), *map(str, files)]
    return parse(_ncu(*options, f"--metrics={metrics}", *program), len(files) * repeats, wanted)


def _repeat(repeats: int, files: Sequence[str]) -> None:
    for file in files:
        with backend.open_card().load(pickle.loads(Path(file).read_bytes())) as loaded:
            for _ in range(repeats):
                loaded.start()
            loaded.read()


if __name__ == "__main__":
    _repeat(int(sys.argv[1]), sys.argv[2:])
