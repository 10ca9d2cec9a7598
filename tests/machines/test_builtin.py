import dataclasses
import pickle
import subprocess
import sys

import pytest

from gpusim.errors import LaunchError
from gpusim.ir.costs import Cost
from gpusim.machines import builtin_machines, load_machine
from gpusim.machines.parts import Operations
from tests.support import ROOT, recording

H100, MI300X = load_machine("h100"), load_machine("mi300x")


def figures(section, prefix=""):
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        if dataclasses.is_dataclass(value):
            yield from figures(value, f"{prefix}{field.name}.")
        elif not isinstance(value, str) and value != field.default:
            yield prefix + field.name


@pytest.mark.parametrize("machine", builtin_machines(), ids=lambda machine: machine.name)
def test_every_figure_has_a_source(machine):
    sourced = {each.key for each in machine.provenance if " " in each.source}
    assert set(figures(machine)) - sourced == {"provenance", "shared.lanes"}
    assert all(each.source != "given without a source" for each in machine.provenance)


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "machines.md").read_text(encoding="utf-8")
    keys = {key.split(".")[-1] for key in figures(H100)} - {"provenance", "lanes"}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


def test_h100_is_what_the_card_reports():
    device = recording("h100/latency.json")["device"]
    unit = H100.multiprocessor
    assert H100.multiprocessors == device["multiProcessorCount"]
    assert H100.l2.bytes == device["l2CacheSize"]
    assert H100.limits.shared_bytes_per_block == device["sharedMemPerBlockOptin"]
    assert unit.warps * H100.warp_size == device["maxThreadsPerMultiProcessor"]
    assert unit.blocks == device["maxBlocksPerMultiProcessor"]
    assert unit.registers == device["regsPerMultiprocessor"]
    assert unit.shared_bytes == device["sharedMemPerMultiprocessor"]
    assert unit.shared_reserved == device["reservedSharedMemPerBlock"]


def test_every_cost_class_has_a_price():
    priced = {field.name for field in dataclasses.fields(Operations)}
    assert priced == set(Cost) - {Cost.MEMORY}


def test_machines_are_cached_hashable_and_picklable():
    assert load_machine("h100") is H100 is load_machine(H100)
    copy = pickle.loads(pickle.dumps(H100))
    assert {H100: "found"}[copy] == "found"
    assert copy.provenance == H100.provenance
    assert dataclasses.replace(H100, clock_mhz=1000) != H100


def test_loading_a_machine_needs_no_numba():
    script = "import sys, gpusim.machines, gpusim.timing.result; print('numba' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT).stdout
    assert output.strip() == b"False"


@pytest.mark.parametrize(("size", "lanes"), [(1, 32), (2, 32), (4, 32), (8, 16), (16, 8)])
def test_h100_serves_consecutive_lanes(size, lanes):
    expected = tuple(tuple(range(first, first + lanes)) for first in range(0, 32, lanes))
    assert H100.shared.lane_groups("load", size) == expected
    assert H100.shared.lane_groups("store", size) == expected


def test_only_wide_h100_loads_pair_up():
    assert H100.shared.paired_lane_groups("load", 8) == (tuple(range(32)),)
    assert H100.shared.paired_lane_groups("load", 16) == (tuple(range(16)), tuple(range(16, 32)))
    assert H100.shared.paired_lane_groups("load", 4) is None
    assert H100.shared.paired_lane_groups("store", 16) is None
    assert MI300X.shared.paired_lane_groups("load", 16) is None


def test_mi300x_interleaves_the_lanes_of_wide_loads():
    assert (4, 5, 6, 7, 16, 17, 18, 19) in MI300X.shared.lane_groups("load", 16)
    assert tuple(range(8)) in MI300X.shared.lane_groups("store", 16)


@pytest.mark.parametrize(
    ("machine", "threads", "registers", "shared_bytes", "blocks", "limiter"),
    [
        (H100, 256, 32, 0, 8, "warp slots"),
        (H100, 32, 16, 0, 32, "block slots"),
        (H100, 33, 16, 0, 32, "warp slots"),
        (H100, 256, 33, 0, 6, "registers"),
        (H100, 128, 255, 0, 2, "registers"),
        (H100, 128, 16, 48 * 1024, 4, "shared memory"),
        (H100, 128, 16, 232448, 1, "shared memory"),
        (MI300X, 256, 64, 0, 8, "warp slots"),
        (MI300X, 256, 122, 0, 4, "registers"),  # half occupancy, as AMD's profiler guide shows
        (MI300X, 64, 16, 32272, 2, "shared memory"),
    ],
)
def test_occupancy(machine, threads, registers, shared_bytes, blocks, limiter):
    occupancy = machine.occupancy(threads, registers, shared_bytes)
    assert (occupancy.blocks_per_multiprocessor, occupancy.limiter) == (blocks, limiter)
    assert occupancy.resident_blocks == blocks * machine.multiprocessors
    assert not occupancy.spills


@pytest.mark.parametrize(("threads", "kept"), [(1024, 64), (32, 255)])
def test_registers_that_do_not_fit_spill(threads, kept):
    occupancy = H100.occupancy(threads, 1000, 0)
    assert (occupancy.spills, occupancy.registers) == (True, kept)
    assert occupancy.blocks_per_multiprocessor >= 1


@pytest.mark.parametrize(
    ("threads", "shared_bytes", "message"),
    [(0, 0, "not 0"), (1025, 0, "1024 threads, not 1025"), (32, 232449, "not 232,449")],
)
def test_a_block_that_cannot_fit_is_refused(threads, shared_bytes, message):
    with pytest.raises(LaunchError, match=message):
        H100.occupancy(threads, 16, shared_bytes)
