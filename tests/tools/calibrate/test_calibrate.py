"""Calibration, from readings that were saved on the cards."""

import json
import subprocess
import sys

import pytest

import gpusim as gs
from gpusim.cli.calibrate import write_machine
from gpusim.tools.calibrate import files, solve
from gpusim.tools.calibrate.probes import probes_for
from tests.support import ROOT

TRACES = ROOT / "traces"
H100_READINGS = TRACES / "h100" / "calibration.json"


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_a_shipped_machine_reproduces_its_cards_readings(name):
    machine, readings = (
        gs.load_machine(name),
        files.Readings.load(TRACES / name / "calibration.json"),
    )
    assert {key: solve.figure(machine, key) for key in readings.reported} == readings.reported
    errors = {
        each.key: solve.residual(each, machine, readings.cycles) for each in probes_for(machine)
    }
    assert {key: error for key, error in errors.items() if abs(error) > 0.06} == {}


@pytest.fixture
def two_probes(monkeypatch):
    def few(machine):
        wanted = ("dispatch.block_latency", "dispatch.launch_cycles")
        return [each for each in probes_for(machine) if each.key in wanted]

    monkeypatch.setattr("gpusim.tools.calibrate.solve.probes_for", few)
    monkeypatch.setattr("gpusim.tools.calibrate.probes_for", few)


def test_the_file_has_the_cards_figures_and_not_those_it_started_from(two_probes, tmp_path):
    saved = TRACES / "h200" / "calibration.json"
    write_machine(tmp_path / "mine.toml", None, saved, update=False)
    machine = gs.load_machine(tmp_path / "mine.toml")
    idle = json.loads(saved.read_text())["cycles"]["Idle(blocks=132, threads=256, resident=0)"]
    assert gs.kernel(lambda: None)[132, 256](machine=machine).cycles == pytest.approx(
        idle, rel=0.05
    )
    assert (machine.name, machine.l2.bytes) == ("mine", 60 << 20)
    sources = {each.key: each.source for each in machine.provenance}
    assert "H200" in sources["dispatch.launch_cycles"]


def test_an_update_keeps_the_rest_of_the_file(two_probes, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        'format = 1\nbase = "h100"\n\n[dispatch]\n# ours\nlaunch_cycles = 3000\nargument_cycles = 7'
    )
    with pytest.raises(gs.LaunchError, match="exists: remove it, or pass --update"):
        write_machine(path, None, H100_READINGS, update=False)
    write_machine(path, None, H100_READINGS, update=True)
    dispatch = gs.load_machine(path).dispatch
    assert (dispatch.argument_cycles, "# ours" in path.read_text()) == (7, True)
    assert dispatch.launch_cycles > 4000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cycles": {}}, "the readings lack Idle"),
        ({"cycles": {"a": "b"}}, "must be whole numbers"),
        ({"reported": {"l2.colour": 1}}, "'l2.colour', which is no figure"),
        ({"reported": {"multiprocessors": 0}}, "multiprocessors must be"),
        ({"card": "a\nb"}, "one line of text"),
        ({"more": 1}, "holds no readings"),
    ],
)
def test_bad_readings_are_refused(change, message, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(json.loads(H100_READINGS.read_text()) | change))
    with pytest.raises(gs.MachineError, match=message):
        write_machine(tmp_path / "m.toml", None, tmp_path / "r.json", update=False)
    assert not (tmp_path / "m.toml").exists()


def test_without_a_card_the_command_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "gpusim", "calibrate", "-o", str(tmp_path / "m.toml")]
    assert subprocess.run(command, capture_output=True).returncode == 3
