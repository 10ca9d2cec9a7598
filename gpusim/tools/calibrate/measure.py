"""Timing launches on the card, as `run.cycles` is defined: by Nsight Compute, from empty caches."""

from __future__ import annotations

import multiprocessing
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpusim.cuda import backend, profiler
from gpusim.cuda.image import Image
from gpusim.cuda.launches import CardLaunch
from gpusim.launch.kernel import MAX_STEPS, Launcher
from gpusim.machines import Machine

if TYPE_CHECKING:
    from gpusim.cuda.toolkit import Card

Reading = dict[str, Any]
Maker = Callable[["Card"], CardLaunch]
"""It is called in another process, so it must pickle."""

REPEATS = 5
_BATCH = 128  # launches whose memory is on disk at once
_METRICS = {
    "cycles": profiler.METRICS["cycles"],
    "instructions": ("smsp__inst_executed.sum",),
    "registers": ("launch__registers_per_thread",),
    "dram_read_bytes": ("dram__bytes_read.sum",),
    "dram_write_bytes": ("dram__bytes_write.sum",),
}


def compiled(launcher: Launcher, args: tuple[Any, ...], machine: Machine, card: Card) -> CardLaunch:
    job, function = launcher.prepare(args, {}, machine, MAX_STEPS)
    return backend.prepare(Image(job), function, card)


def _set_aside(make: Maker, card: Card, file: Path) -> Path:
    profiler.set_aside(make(card), file)
    return file


def measure(makers: Sequence[Maker], card: Card) -> Iterator[Reading]:
    """The median of each launch's readings. A launch meets the memory that its last run left."""
    context = multiprocessing.get_context("spawn")  # a GPU's context does not survive a fork
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(mp_context=context) as pool:
        for first in range(0, len(makers), _BATCH):
            jobs = [
                pool.submit(_set_aside, make, card, Path(folder, str(index)))
                for index, make in enumerate(makers[first : first + _BATCH])
            ]
            readings = profiler.profile([job.result() for job in jobs], _METRICS, REPEATS)
            for start in range(0, len(readings), REPEATS):
                own = readings[start : start + REPEATS]
                cycles = [each["cycles"] for each in own]
                medians = {key: statistics.median_low(r[key] for r in own) for key in _METRICS}
                yield medians | {"cycles_range": [min(cycles), max(cycles)]}
