"""`gpusim crosscheck`: saving, replaying, and the exit status."""

import json

import numpy as np
import pytest

from tests.cuda.cards import StandIn, needs_compiler
from tests.support import ROOT

CATALOG = ROOT / "traces" / "h100" / "crosscheck_catalog.json"
SCRIPT = """\
import sys
import numpy as np
import gpusim as gs

@gs.kernel
def shift(x, wrong):
    t = gs.thread_idx.x
    if t == 0:
        print("once")
    x[t] += 2 if t == wrong else 1

x = np.zeros(40, np.int32)
for wrong in map(int, sys.argv[1:]):
    shift[1, 40](x, wrong)
print("ends with", x[0])
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    StandIn(monkeypatch, lambda x: np.add(x, 1, out=x), np.zeros(40, np.int32))
    (tmp_path / "shift.py").write_text(SCRIPT, encoding="utf-8")
    return tmp_path / "shift.py"


@needs_compiler
def test_each_launch_of_a_script_is_checked(gpusim, script):
    status, out, _ = gpusim("crosscheck", script, "99", "99")
    assert status == 0 and "All 2 launches agree with Stand-in" in out
    assert out.count("once") == 2 and "ends with 2" in out
    status, out, _ = gpusim("crosscheck", script, "99", "7", "--json")
    good, bad = json.loads(out)["launches"]
    assert status == 1 and good["ok"] and not bad["ok"]
    assert bad["outputs"][0]["difference"]["writer"]["line"] == 10


@needs_compiler
def test_a_recording_stands_in_for_the_card(gpusim, script, tmp_path, monkeypatch):
    whole, hashed = tmp_path / "whole.json", tmp_path / "hashed.json"
    assert gpusim("crosscheck", script, "99", "99", "--save", whole)[0] == 0
    assert gpusim("crosscheck", script, "99", "99", "--save", hashed, "--keep", 0)[0] == 0
    monkeypatch.setattr("gpusim.cuda.backend.open_card", None)
    head = json.loads(whole.read_text(encoding="utf-8"))
    assert (head["format"], head["card"], head["versions"]) == (
        1,
        "Stand-in",
        {"CUDA driver": "13.0"},
    )
    for file, args, status, words in (
        (whole, "99 99", 0, "All 2 launches agree"),
        (hashed, "99 99", 0, "All 2 launches agree"),
        (whole, "99 7", 1, "x[7] is 3 in the simulator and 2 on the card; thread (7, 0, 0)"),
        (hashed, "99 7", 1, "its hash is not the card's"),
        (hashed, "7 99", 1, "inputs: different; they have changed since the recording"),
        (whole, "99", 2, "made 1 launches, and the recording has 2"),
        (whole, "99 99 99", 2, "launch 3 of"),
    ):
        found, out, errors = gpusim("crosscheck", script, *args.split(), "--replay", file)
        assert found == status and words in out + errors


@needs_compiler
def test_an_entry_runs_on_both_machines_and_replays_with_its_settings(
    gpusim, monkeypatch, tmp_path
):
    arrays = np.zeros((40, 8), np.int16), np.zeros((8, 40), np.int16)
    StandIn(monkeypatch, lambda src, dst: np.copyto(dst, src.T), *arrays)
    settings = ["--set", "rows=40", "--set", "columns=8", "--set", "dtype=int16"]
    status, out, _ = gpusim("crosscheck", "transpose", *settings, "--save", tmp_path / "saved")
    assert status == 0 and "1 of the launches have 64 lanes and ran as an emulation" in out
    status, out, _ = gpusim("crosscheck", "--replay", tmp_path / "saved", "--machine", "mi300x")
    assert status == 0 and "rows=40 columns=8" in out and "All 1 launches" in out
    assert "no GPU was used" in out
    assert "Skipped, with no launch here: vector_copy, block_sum" in out


def test_a_fault_is_a_finding_and_a_script_with_no_launch_does_not_pass(gpusim, script):
    assert gpusim("crosscheck", script)[::2] == (
        2,
        f"gpusim: there is no launch to check in {script}\n",
    )
    script.write_text(SCRIPT.replace("zeros(40", "zeros(39"), encoding="utf-8")
    status, _, errors = gpusim("crosscheck", script, "99")
    assert status == 1 and "out-of-bounds" in errors


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[1, 2", "is not a recording"),
        ('{"format": 2}', "of format 2, and this gpusim reads 1"),
        ('{"format": 1, "card": "", "versions": {}, "launches": [{}]}', "KeyError: 'kernel'"),
        ('{"format": 1, "card": "", "versions": {}, "launches": []}', "no launch to check"),
    ],
)
def test_a_bad_recording_is_refused(gpusim, tmp_path, text, words):
    (tmp_path / "bad").write_text(text, encoding="utf-8")
    status, _, errors = gpusim("crosscheck", "--replay", tmp_path / "bad")
    assert status == 2 and words in errors


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["transposer"], "did you mean transpose"),
        (["--set", "rows=3"], "--set needs an entry"),
        (["--replay", "absent.json"], "cannot be read"),
        (["--replay", CATALOG, "--save", "x"], "nothing to --save"),
        (["--replay", CATALOG, "script.py"], "recorded from the catalog"),
        (["--replay", CATALOG.with_name("crosscheck_features.json")], "name it too"),
        (["--save", "absent/x.json"], "there is no folder absent"),
    ],
)
def test_bad_usage(gpusim, args, words):
    status, _, errors = gpusim("crosscheck", *args)
    assert status == 2 and words in errors
