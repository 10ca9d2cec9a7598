"""Launches of the microbenchmarks. Each is plain data, and its text names its reading."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.lang import functions, lanes, ordering
from gpusim.lang.device_code import device
from gpusim.lang.ids import lane_id
from gpusim.lang.loops import unroll
from gpusim.launch.kernel import Launcher
from gpusim.machines import Machine
from gpusim.machines.occupancy import round_up
from gpusim.tools.calibrate import kernels

Launch = tuple[Launcher, tuple[Any, ...]]
KIB = 1 << 10


@dataclass(frozen=True)
class Benchmark:
    def launch(self, machine: Machine) -> Launch:
        raise NotImplementedError

    def cycles(self, machine: Machine) -> int:
        launcher, args = self.launch(machine)
        return launcher(*args, machine=machine, check=False).cycles or 0


def _room_for(blocks: int, machine: Machine) -> int:
    """The shared bytes that let a multiprocessor hold just so many blocks; none for 0."""
    unit = machine.multiprocessor
    return blocks and unit.shared_bytes // (blocks + 1) + unit.shared_granule


@dataclass(frozen=True)
class Idle(Benchmark):
    """Blocks that do nothing."""

    blocks: int
    threads: int
    resident: int = 0  # blocks on a multiprocessor, if fewer than would fit

    def launch(self, machine: Machine) -> Launch:
        return kernels.idle[self.blocks, self.threads], (_room_for(self.resident, machine),)


@dataclass(frozen=True)
class Stream(Benchmark):
    """Each thread loads `reads` vectors, stores `writes` and ends."""

    blocks: int
    threads: int
    reads: int
    writes: int
    width: int = 4  # words
    resident: int = 0

    def launch(self, machine: Machine) -> Launch:
        size = self.blocks * self.threads * self.width
        x = np.zeros((self.reads, size), np.float32)
        y = np.zeros(size if self.writes else self.width, np.float32)
        shared_bytes = _room_for(self.resident, machine)
        args = x, y, self.reads, self.writes, self.width, shared_bytes
        return kernels.stream[self.blocks, self.threads], args


def _after(action: Callable[[], None]) -> Callable[[Any, Any], Any]:
    def step(value: Any, _: Any) -> Any:
        action()
        return value

    return step


@device
def _one_arm(value: Any, other: Any, parted: int) -> Any:
    """`other` is 1, whose bits lie between 0 and 1 << 30."""
    if other.view(np.int32) > (lane_id() & parted) << 30:
        for _ in range(16):
            value = functions.fma(value, other, other)
    return value * other


@device
def _skip(value: Any, other: Any) -> Any:
    if other < 0:
        for _ in unroll(256):
            value = functions.fma(value, other, other)
    return value * other


STEPS: dict[str, tuple[type, Callable[[Any, Any], Any]]] = {
    "multiply": (np.int32, lambda v, w: v * v + w),
    "float32": (np.float32, lambda v, w: v * w),
    "float64": (np.float64, lambda v, w: v * w),
    "special": (np.uint32, lambda v, w: v.bit_count().astype(np.uint32)),
    "convert": (np.float32, lambda v, w: v.astype(np.int32).view(np.float32)),
    "divide_integer": (np.uint32, lambda v, w: w // (v | 1)),
    "divide_float": (np.float32, lambda v, w: v / w),
    "divide zero": (np.float32, lambda v, w: v * 0 / w),
    "library": (np.float32, device(lambda v, w: math.exp(-v))),
    "vote": (np.uint32, lambda v, w: lanes.ballot(v > 3)),
    "barrier": (np.int32, _after(ordering.barrier)),
    "fence": (np.int32, _after(ordering.fence)),
    "skip": (np.float32, _skip),
    "all lanes": (np.float32, lambda v, w: _one_arm(v, w, 0)),
    "even lanes": (np.float32, lambda v, w: _one_arm(v, w, 1)),
}


@dataclass(frozen=True)
class Repeat(Benchmark):
    """Chains of one operation."""

    operation: str
    trips: int
    steps: int = 32
    threads: int = 32
    chains: int = 1
    blocks: int = 1

    def launch(self, machine: Machine) -> Launch:
        dtype, step = STEPS[self.operation]
        x: Any = np.ones((self.chains + 1, self.threads), dtype)
        args = x, np.int32(self.trips), step, self.steps, self.chains
        return kernels.repeat[self.blocks, self.threads], args


@dataclass(frozen=True)
class Chase(Benchmark):
    """One thread goes round a ring of cache lines in random order."""

    kib: int
    laps: float

    def blocks(self, machine: Machine) -> int:
        return 1

    def launch(self, machine: Machine) -> Launch:
        words = machine.memory.line_bytes // 4
        order = np.random.RandomState(0).permutation(self.kib * KIB // 4 // words) * words
        ring = np.zeros(len(order) * words, np.int32)
        ring[order] = np.roll(order, -1)
        trips = np.int32(self.laps * len(order) / 8)
        return kernels.chase[self.blocks(machine), 1], (ring, np.zeros(1, np.int32), trips)


@dataclass(frozen=True)
class ChaseEverywhere(Chase):
    """Every multiprocessor goes round the ring, so the farthest from L2 ends last."""

    def blocks(self, machine: Machine) -> int:
        return machine.multiprocessors


@dataclass(frozen=True)
class ChaseShared(Benchmark):
    stride: int
    trips: int

    def launch(self, machine: Machine) -> Launch:
        args = np.zeros(33, np.int32), np.int32(self.trips), self.stride
        return kernels.chase_shared[1, 32], args


@dataclass(frozen=True)
class Sweep(Benchmark):
    """Warps load, store or add, round and round `kib` of memory.

    Lanes come in groups of `together` adjacent vectors, and groups are `stride` words apart. With
    a negative stride the groups go to random places.
    """

    op: str  # "load", "store", or an atomic: "add", "count" (adds one) or "add float"
    kib: float
    trips: int
    stride: int = 1
    together: int = 1
    width: int = 1  # words
    blocks: int = 1
    threads: int = 1024
    shared: bool = False
    shift: int = 0  # words

    def launch(self, machine: Machine) -> Launch:
        size, width = int(self.kib * KIB) // 4, self.width
        step = max(self.stride, self.together * width) * machine.warp_size // self.together
        step *= bool(self.stride)

        def offset(lane: Any) -> Any:
            return lane // self.together * self.stride + lane % self.together * width + self.shift

        def scatter(number: Any) -> Any:
            group = kernels.scrambled(number // self.together) % (size // width // self.together)
            return (group * self.together + number % self.together) * width

        def access(x: Any, at: Any) -> Any:
            if self.op == "load":
                return x.load(at, width)
            if self.op == "store":
                return x.store(at, (at,) * width)
            ordering.atomic_add(x, at, {"add": at, "count": 1, "add float": 0.5}[self.op])
            return None

        dtype = np.float32 if self.op == "add float" else np.int32
        x = np.zeros(round_up(max(size, kernels.UNROLL * step) + self.shift, KIB), dtype)
        where = offset if self.stride >= 0 else None
        args = x, np.int32(self.trips), access, where, scatter, step, size, self.shared
        return kernels.sweep[self.blocks, self.threads], args
