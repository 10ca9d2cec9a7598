import csv
import io
import json
import subprocess
import sys

import pytest

SCRIPT = """\
import argparse
import numpy as np
import gpusim as gs

@gs.kernel
def gather(x, y, stride: gs.Const):
    if gs.thread_idx.x < 32:
        y[gs.thread_idx.x] = x[gs.thread_idx.x * stride]

def launch(stride, dtype="float32"):
    gather[1, 64](np.zeros(64, dtype), np.zeros(32, dtype), stride)

"""
PARSING = """\
parser = argparse.ArgumentParser()
parser.add_argument("dtype")
parser.add_argument("--stride", type=int)
print("chatter")
launch(**vars(parser.parse_args()))
"""


def test_an_entry_over_a_range_and_two_machines(gpusim, tmp_path):
    settings = ["--set", "pitch=31..33,36", "--set", "rows=32", "--set", "columns=32"]
    files = ["-o", tmp_path / "a.png", "-o", tmp_path / "a.json"]
    options = ["--machine", "h100,mi300x", "--by", "bank_conflicts", "--jobs", 1, "--csv"]
    status, out, _ = gpusim("sweep", "transpose", *settings, *options, *files)
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 0
    assert [(row["pitch"], row["bank_conflicts"]) for row in rows[::2]] == [
        ("33", "0"),
        ("36", "96"),
        ("32", "992"),
        ("31", ""),
    ]
    assert "pitch must be at least" in rows[-1]["reason"]
    assert len(json.loads((tmp_path / "a.json").read_text())["rows"]) == 8
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_script_gets_each_value_as_an_argument(gpusim, tmp_path):
    script = tmp_path / "gather.py"
    script.write_text(SCRIPT + PARSING)
    settings = ["--set", "stride=1,2,3,x", "--set", "dtype=float64"]
    status, out, _ = gpusim("sweep", script, *settings, "--jobs", 1, "--json", "--", "{dtype}")
    rows = json.loads(out)["rows"]
    assert status == 1
    assert [row["figures"].get("global_load_sectors") for row in rows] == [8, 16, None, None]
    assert [row["status"] for row in rows[2:]] == ["fault", "error"]
    assert "invalid int value: 'x'" in rows[3]["reason"]


def test_a_script_that_sweeps_its_own_kernel_needs_no_main_guard(tmp_path):
    script = tmp_path / "gather.py"
    script.write_text(SCRIPT + 'print(gs.sweep(launch, {"stride": [3, 1]}, jobs=1).to_json())')
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    best, faulty = json.loads(done.stdout)["rows"]
    assert best["figures"]["global_load_sectors"] == 4
    assert "gather.py:8: out-of-bounds" in faulty["reason"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["transpose", "--set", "pich=1,2"], "no parameter 'pich'"),
        (["transpose", "--set", "pitch=40..32"], "is empty"),
        (["transpose", "--set", "pitch=1..1000000000000"], "at most 100,000"),
        (["transpose", "-o", "rows.xlsx"], "is none of those"),
        (["transpose", "--by", "speed"], "no figure 'speed'"),
        (["transpose", "--scheduler", "tpc://127.0.0.1:1"], "unknown address scheme"),
        (["absent.py"], "there is no script"),
    ],
)
def test_bad_usage(gpusim, args, words):
    status, out, errors = gpusim("sweep", *args)
    assert (status, out) == (2, "")
    assert words in errors
