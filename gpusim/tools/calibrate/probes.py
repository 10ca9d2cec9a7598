"""Which microbenchmarks measure which figure of a machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from gpusim.machines import Machine
from gpusim.tools.calibrate.benchmarks import (
    KIB,
    Benchmark,
    Chase,
    ChaseEverywhere,
    ChaseShared,
    Idle,
    Repeat,
    Stream,
    Sweep,
)

_LATENCIES = (
    "multiply",
    "float64",
    "special",
    "convert",
    "vote",
    "barrier",
    "fence",
    "divide_float",
    "library",
)
_RATES = ("multiply", "float64", "special", "convert", "divide_integer", "divide_float", "library")


@dataclass(frozen=True)
class Probe:
    """A weighted sum of launches' cycles that depends mainly on the figure at `key`."""

    key: str
    weights: dict[Benchmark, float]

    def total(self, cycles: Callable[[Benchmark], int]) -> float:
        return sum(weight * cycles(benchmark) for benchmark, weight in self.weights.items())


def _sum(key: str, launches: Iterable[Benchmark]) -> Probe:
    return Probe(key, dict.fromkeys(launches, 1))


def _slope(key: str, long: Any, **shorter: Any) -> Probe:
    """The difference of two lengths, from which the cost of starting and ending drops out."""
    return Probe(key, {long: 1, replace(long, **shorter): -1})


def _step_beyond(key: str, far: tuple[Chase, Chase], near: tuple[Chase, Chase]) -> Probe:
    """What a step of one chase takes more than one of another. Each comes as two lengths."""
    weights: defaultdict[Benchmark, float] = defaultdict(float)
    for sign, (short, long) in ((1, far), (-1, near)):
        weight = sign * KIB / (long.kib * (long.laps - short.laps))
        weights[long] += weight
        weights[short] -= weight
    return Probe(key, weights)


def _dispatch(units: int) -> Iterator[Probe]:
    yield _slope("dispatch.block_interval", Idle(32768, 32), blocks=8192)
    yield _slope("dispatch.block_latency", Idle(64 * units, 32, 1), blocks=16 * units)
    yield _slope("dispatch.warp_interval", Idle(64 * units, 1024, 1), threads=32)
    small = (Idle(1, 32), Idle(1, 256), *(Idle(k * units, 256) for k in (1, 2, 8)))
    yield _sum("dispatch.launch_cycles", small)


def _arithmetic(units: int) -> Iterator[Probe]:
    yield _slope("operations.float32.latency", Repeat("float32", 1, 1024), steps=256)
    cold = Repeat("float32", 1, 256, chains=4, blocks=units)
    yield _slope("multiprocessor.fetch_interval", cold, steps=32)
    yield _slope("multiprocessor.fetch_latency", Repeat("skip", 1, 14, blocks=units), steps=2)
    yield _slope("multiprocessor.taken_latency", Repeat("float32", 1032), trips=8)
    yield _slope("multiprocessor.condition_latency", Repeat("float32", 1088, 1), trips=64)
    whole, parted = (Repeat(name, 256, 1) for name in ("all lanes", "even lanes"))
    yield Probe("multiprocessor.parting_latency", {parted: 1, whole: -1})
    for name in _LATENCIES:
        yield _slope(f"operations.{name}.latency", Repeat(name, 72), trips=8)
    yield _slope("operations.divide_float.rare_latency", Repeat("divide zero", 72, 8), trips=8)
    for name in _RATES:
        yield _slope(f"operations.{name}.interval", Repeat(name, 72, 8, 1024, 4), trips=8)


def _latencies(machine: Machine) -> Iterator[Probe]:
    beyond_a_partition = machine.l2.bytes // KIB * 16 // 25
    yield _slope("multiprocessor.address_latency", ChaseShared(1, 72), trips=8)
    yield _slope("shared.wavefront_latency", ChaseShared(32, 72), trips=8)
    in_l1, in_l2 = (Chase(16, 1), Chase(16, 17)), (Chase(1024, 1), Chase(1024, 2))
    yield _step_beyond("l2.latency", in_l2, in_l1)
    everywhere = ChaseEverywhere(512, 1), ChaseEverywhere(512, 2)
    yield _step_beyond("l2.farthest_latency", everywhere, in_l1)
    yield _step_beyond("dram.latency", (Chase(1024, 0.25), Chase(1024, 1)), in_l2)
    at_home = Chase(beyond_a_partition, 1), Chase(beyond_a_partition, 1.25)
    yield _step_beyond("l2.far_latency", at_home, in_l2)


def _caches(units: int) -> Iterator[Probe]:
    yield _slope("l1.lines_per_cycle", Sweep("load", 64, 96, -1), trips=32)
    yield _slope("l1.store_bytes_per_cycle", Sweep("store", 1024, 48, 4, width=4), trips=16)
    whole_lines = Sweep("load", 16384, 24, 4, width=4, blocks=units)
    yield _slope("l2.read_bytes_per_cycle", whole_lines, trips=8)
    yield _slope("l2.read_cycles", Sweep("load", 4096, 6, -1, blocks=units), trips=2)
    yield _slope("l2.far_bytes_per_cycle", Stream(4096, 256, 1, 1), blocks=1024)
    yield _sum("l2.write_bytes_per_cycle", (Sweep("add", 0.125, 1, 0, 32, blocks=32),))
    yield _slope("l2.write_cycles", Sweep("store", 4096, 24, 32, 8, blocks=units), trips=8)
    yield _slope("l2.passing_cycles", Sweep("add", 4096, 3, -1, blocks=units), trips=1)
    few_bins = tuple(Sweep("add", kib, 1, -1, blocks=66) for kib in (1 / 16, 1 / 4, 1))
    yield _sum("l2.atomic_cycles", few_bins)
    yield _sum("l2.float_atomic_cycles", (Sweep("add float", 1 / 256, 1, 0, blocks=16),))


def _dram(units: int) -> Iterator[Probe]:
    """A block ends with its slowest load, so what more loads add to its time is their spread."""
    yield _slope("dram.bytes_per_cycle", Stream(32768, 256, 1, 0), blocks=8192)
    yield _slope("dram.row_open_cycles", Sweep("load", 262144, 24, -1, 32, blocks=units), trips=8)
    yield _sum("dram.row_miss_cycles", (Sweep("load", 131072, 4, -1, blocks=units),))
    yield _sum("l2.loaded_latency", tuple(Stream(8192, 256, 1, 0, 4, k) for k in (2, 3, 4)))
    yield _slope("dram.latency_spread", Stream(32 * units, 1024, 1, 0, 1, 1), threads=32)
    yield _slope("dram.writing_latency", Stream(49152, 256, 1, 1, 1, 4), blocks=32768)
    yield _slope("dram.turnaround", Stream(32768, 256, 1, 1), blocks=16384)
    tiny = tuple(Stream(blocks, 32, 1, 1, 1) for blocks in (1, 8, units, 4 * units))
    yield _sum("dispatch.argument_cycles", tiny)


def probes_for(machine: Machine) -> list[Probe]:
    """Each comes after those whose figures it depends on most."""
    units = machine.multiprocessors
    return [
        *_dispatch(units),
        *_arithmetic(units),
        *_latencies(machine),
        *_caches(units),
        *_dram(units),
    ]


def benchmarks_for(machine: Machine) -> list[Benchmark]:
    return list({b: None for probe in probes_for(machine) for b in probe.weights})
