"""The simulator against what a real H100 gave. `traces/README.md` says how to record it again."""

import math

import pytest

from gpusim.cli.crosscheck import Request, replay
from gpusim.cli.recipes import Recipe
from gpusim.machines import load_machine
from gpusim.tools.crosscheck import readings
from tests.cuda.cards import PROGRAMS
from tests.support import ROOT

TRACES = ROOT / "traces" / "h100"
CATALOG = TRACES / "crosscheck_catalog.json"
RECORDED = readings.load(CATALOG).readings


def replayed(program):
    results = replay(
        Request(str(PROGRAMS / f"{program}.py")), TRACES / f"crosscheck_{program}.json"
    )
    assert not [str(each) for each in results if not each.ok]
    return results


def test_the_catalog_was_recorded_at_both_warp_sizes():
    machines = [reading.machine for reading in RECORDED]
    assert min(machines.count("h100"), machines.count("mi300x")) >= 150
    assert all(reading.counters for reading in RECORDED if reading.machine == "h100")


@pytest.mark.parametrize("entry", sorted({reading.source["entry"] for reading in RECORDED}))
def test_catalog_entries_give_the_cards_values_and_counters(entry):
    for checked in replay(Request(entry), CATALOG):
        assert checked.ok, str(checked)
        assert all(output.status != "order-dependent" for output in checked.outputs)
        settings = checked.reading.source["settings"]
        grid = Recipe(entry, load_machine(checked.reading.machine), settings).case().grid
        one_block = grid == 1 or (isinstance(grid, tuple) and math.prod(grid) == 1)
        for name, simulated, device, _ in checked.counters:
            if name.startswith("global") or (one_block and name.startswith("shared")):
                assert simulated == device, f"{name} with {settings}"


def test_generated_kernels_give_the_cards_values():
    results = replayed("generated")
    assert len(results) >= 300
    assert {output.status for each in results for output in each.outputs} == {"identical"}


def test_the_cards_own_branches_keep_the_simulators_lanes_together():
    results = replay(
        Request(str(PROGRAMS / "divergence.py")), TRACES / "crosscheck_divergence.json"
    )
    assert {output.status for each in results for output in each.outputs} == {"identical"}
    assert len(results) >= 80 and all(each.reading.counters for each in results)
    assert all(each.ok for each in results)


def test_every_operation_gives_the_cards_bits_unless_it_is_approximate():
    outputs = [output for each in replayed("operations") for output in each.outputs]
    assert sum(output.status == "identical" for output in outputs) > 300


def test_lanes_memory_and_atomics_give_the_cards_values():
    unequal = {
        (each.reading.kernel, output.name)
        for each in replayed("features")
        for output in each.outputs
        if output.status != "identical" and output.note != "equal this time"
    }
    assert unequal == {("compact", "out"), ("sum_reals", "total")}
