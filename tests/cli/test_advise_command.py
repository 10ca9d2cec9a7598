import json

from tests.tools.advise.pasting import pasted

SCRIPT = """\
import numpy as np
import gpusim as gs

@gs.kernel
def turn(x, n: gs.Const):
    tile, t = gs.shared((32, n), x.dtype), gs.thread_idx.x
    for j in range(n):
        tile[t, j] = x[j, t]
    for j in range(n):
        x[j, t] = tile[t, n - 1 - j]

for n in (1, 32, 32, 8):
    x = np.arange(32.0 * n, dtype=np.float32).reshape(n, 32)
    expected = x[::-1].copy()
    turn[1, 32](x, n)
    assert (x == expected).all()
print("done")
"""


def test_a_scripts_distinct_launches_are_advised_and_the_line_holds(gpusim, tmp_path):
    script = tmp_path / "turn.py"
    script.write_text(SCRIPT)
    status, out, _ = gpusim("advise", script, "--json")
    launches = json.loads(out)["launches"]
    assert (status, [each["launch"] for each in launches]) == (0, [1, 2, 4])
    assert launches[0]["edits"] == []

    script.write_text(pasted(SCRIPT, launches[1]["edits"]))
    status, out, _ = gpusim("run", script, "--json")
    ran, promised = json.loads(out)["launches"][1], launches[1]["after"]
    assert (status, ran["counters"]["bank_conflicts"]) == (0, 0)
    assert (ran["cycles"], ran["shared_bytes"]) == (promised["cycles"], promised["shared_bytes"])


def test_an_entry(gpusim):
    small = ("advise", "transpose", "--set", "rows=64", "--set", "columns=64")
    status, out, _ = gpusim(*small, "--machine", "mi300x")
    assert status == 0
    assert "on mi300x: 3,968 conflicts" in out
    assert "\nwrite\n    tile = gs.shared(" in out
    assert "no bank conflict" in gpusim(*small, "--set", "pitch=33")[1]
    status, _, errors = gpusim(*small, "--launch", "2")
    assert (status, errors) == (2, "gpusim: transpose made 1 launch, so there is no launch 2\n")


def test_a_finding_comes_first(gpusim, tmp_path):
    script = tmp_path / "turn.py"
    script.write_text(SCRIPT.replace("n - 1 - j", "n - j"))
    status, _, errors = gpusim("advise", script)
    assert status == 1
    assert "out-of-bounds" in errors
