"""From readings to figures: each moves until the model takes as long as the card on its probe."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, reduce
from typing import Any

from gpusim.errors import MachineError
from gpusim.machines import Machine
from gpusim.tools.calibrate.probes import Probe, probes_for

Figure = int | float

_ROUNDS = 2  # figures depend a little on those that come later
_STEPS = 6
_CLOSE = 0.003
_STUCK = 0.04


def figure(machine: Machine, key: str) -> Any:
    return reduce(getattr, key.split("."), machine)


def with_figures(section: Any, figures: Mapping[str, Any]) -> Any:
    """A copy of a machine with other figures at some dotted keys."""
    changes = {key: value for key, value in figures.items() if "." not in key}
    for name in {key.partition(".")[0] for key in figures if "." in key}:
        inner = {k.partition(".")[2]: v for k, v in figures.items() if k.startswith(f"{name}.")}
        changes[name] = with_figures(getattr(section, name), inner)
    return replace(section, **changes)


def _nearest_root(error: Callable[[Figure], float], start: Figure) -> Figure:
    """By secants, in whole numbers if `start` is one. It stays near `start` if that is as good."""

    def rounded(value: float) -> Figure:
        return round(value) if isinstance(start, int) else float(f"{value:.4g}")

    tried = [start]
    guess = rounded(start * 1.1 + isinstance(start, int))
    while len(tried) < _STEPS and guess not in tried and abs(error(tried[-1])) > _CLOSE:
        tried.append(guess)
        best, second = sorted(tried, key=lambda value: abs(error(value)))[:2]
        if error(best) == error(second):
            guess = rounded(min(tried) / 2 if len(tried) % 2 else max(tried) * 2)
        else:
            root = best - error(best) * (best - second) / (error(best) - error(second))
            guess = rounded(min(max(root, best / 2), 4 * best + 16))
    least = min(abs(error(value)) for value in tried)
    return next(value for value in tried if abs(error(value)) <= least + _CLOSE)


def residual(probe: Probe, machine: Machine, readings: Mapping[str, int]) -> float:
    """How much longer the model takes than the card, as a share of the card's time."""
    measured = max(probe.total(lambda benchmark: readings[repr(benchmark)]), 1)
    return probe.total(lambda benchmark: benchmark.cycles(machine)) / measured - 1


def _figure_for(probe: Probe, machine: Machine, readings: Mapping[str, int]) -> Figure:
    @cache
    def error(value: Figure) -> float:
        try:
            return residual(probe, with_figures(machine, {probe.key: value}), readings)
        except MachineError:  # no machine can have that value
            return 1e9

    found = _nearest_root(error, figure(machine, probe.key))
    if abs(error(found)) > _STUCK:  # where another limit hides this one, secants find no slope
        found = min(found, _nearest_root(error, found * 3), key=lambda value: abs(error(value)))
    return found


def solved(machine: Machine, readings: Mapping[str, int]) -> Machine:
    for probe in probes_for(machine) * _ROUNDS:
        machine = with_figures(machine, {probe.key: _figure_for(probe, machine, readings)})
    return machine
