"""Asking a card about itself, and running the microbenchmarks on it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from gpusim.cuda import backend, profiler
from gpusim.cuda.launches import CardLaunch
from gpusim.machines import Machine
from gpusim.tools.calibrate.benchmarks import Benchmark
from gpusim.tools.calibrate.files import Readings
from gpusim.tools.calibrate.measure import REPEATS, compiled, measure
from gpusim.tools.calibrate.probes import benchmarks_for
from gpusim.tools.calibrate.solve import with_figures

if TYPE_CHECKING:
    from gpusim.cuda.toolkit import Card

_ATTRIBUTES = {
    "multiprocessors": "MULTIPROCESSOR_COUNT",
    "limits.shared_bytes_per_block": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "multiprocessor.blocks": "MAX_BLOCKS_PER_MULTIPROCESSOR",
    "multiprocessor.registers": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "multiprocessor.shared_bytes": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "multiprocessor.shared_reserved": "RESERVED_SHARED_MEMORY_PER_BLOCK",
    "l2.bytes": "L2_CACHE_SIZE",
}
_CHANNEL_BITS = 64  # of the memory bus; each channel is taken to have a slice of L2


def _reported(card: Card, base: Machine) -> dict[str, int]:
    channels = card.attribute("GLOBAL_MEMORY_BUS_WIDTH") // _CHANNEL_BITS
    return {key: card.attribute(name) for key, name in _ATTRIBUTES.items()} | {
        "clock_mhz": card.attribute("CLOCK_RATE") // 1000,
        "multiprocessor.warps": card.attribute("MAX_THREADS_PER_MULTIPROCESSOR") // base.warp_size,
        "l2.slices": max(channels // base.l2.partitions, 1),
        "dram.channels": channels,
    }


def _launch(benchmark: Benchmark, machine: Machine, card: Card) -> CardLaunch:
    return compiled(*benchmark.launch(machine), machine, card)


def read_card(base: Machine) -> Readings:
    card, tool = backend.open_card(), f"Nsight Compute {profiler.version()}"
    reported = _reported(card, base)
    machine = with_figures(base, reported)
    chosen = benchmarks_for(machine)
    readings = measure([partial(_launch, each, machine) for each in chosen], card)
    cycles = {repr(each): got["cycles"] for each, got in zip(chosen, readings, strict=True)}
    driver = f"CUDA driver {card.versions['CUDA driver']}"
    source = f"medians of {REPEATS} readings on an {card.name}, {driver}, {tool}"
    return Readings(card.name, source, reported, cycles)
