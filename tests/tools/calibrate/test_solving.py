"""Finding a figure from a probe's readings."""

from types import SimpleNamespace

import pytest

import gpusim as gs
from gpusim.tools.calibrate import solve

KEY = "l2.write_cycles"


def solution(cycles, reading, monkeypatch):
    """The figure, from 1.0, at which a benchmark that takes `cycles(figure)` gives `reading`."""
    benchmark = SimpleNamespace(cycles=lambda machine: cycles(solve.figure(machine, KEY)))
    probe = SimpleNamespace(key=KEY, total=lambda measure: measure(benchmark))
    monkeypatch.setattr(solve, "probes_for", lambda _: [probe])
    monkeypatch.setattr(solve, "_ROUNDS", 1)
    machine = solve.with_figures(gs.load_machine("h100"), {KEY: 1.0})
    return solve.figure(solve.solved(machine, {repr(benchmark): reading}), KEY)


def test_a_figure_that_another_limit_hides_is_sought_again_from_further_up(monkeypatch):
    found = solution(lambda value: 1000 * max(value, 4.5), 6000, monkeypatch)
    assert found == pytest.approx(6, rel=0.01)


def test_a_figure_that_nothing_depends_on_stays(monkeypatch):
    assert solution(lambda _: 1000, 2000, monkeypatch) == 1.0
