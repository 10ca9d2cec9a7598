"""Measuring a GPU with microbenchmarks, and finding the figures of its machine file."""

from __future__ import annotations

from gpusim.errors import MachineError
from gpusim.machines import load_machine
from gpusim.tools.calibrate.files import Readings
from gpusim.tools.calibrate.probes import benchmarks_for, probes_for
from gpusim.tools.calibrate.solve import figure, solved, with_figures

BASE = "h100"
"""The machine that gives a card whatever is not measured."""


def figures_for(readings: Readings) -> dict[str, float]:
    """By dotted key: what the card reports of itself, and what its readings come to."""
    base = load_machine(BASE)
    known = {each.key for each in base.provenance}
    if strangers := sorted(readings.reported.keys() - known):
        raise MachineError(f"the readings report {strangers[0]!r}, which is no figure of a machine")
    machine = with_figures(base, readings.reported)
    for benchmark in benchmarks_for(machine):
        if repr(benchmark) not in readings.cycles:
            raise MachineError(f"the readings lack {benchmark}; measure the card again")
    machine = solved(machine, readings.cycles)
    return readings.reported | {each.key: figure(machine, each.key) for each in probes_for(machine)}
