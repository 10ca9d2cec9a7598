import json
import os
import pty
import signal
import subprocess
import sys
from importlib import metadata

import pytest

from tests.support import ROOT

SCRIPT = """\
import sys
import numpy as np
import gpusim as gs

@gs.kernel
def fill(x):
    if gs.thread_idx.x < 40:  # größer?
        x[gs.thread_idx.x] = 1

print("starting")
fill[1, 64](np.zeros(40))
fill[1, 64](np.zeros(int(sys.argv[1])), machine="h100")
"""


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "my kernel.py"
    path.write_text(SCRIPT, encoding="utf-8")
    return path


def test_run_checks_the_result_and_says_what_bounds_it(gpusim):
    status, out, _ = gpusim("run", "transpose")
    assert status == 0
    for part in ("cycles", "shared memory", "wastes the most", "1,015,808", "matches the NumPy"):
        assert part in out


def test_run_takes_settings_and_a_machine(gpusim):
    settings = ["--set", "pitch=33", "--set", "rows=64"]
    status, out, _ = gpusim("run", "transpose", *settings, "--machine", "mi300x", "--json")
    (launch,) = json.loads(out)["launches"]
    assert (status, launch["machine"], launch["grid"]) == (0, "mi300x", [32, 2, 1])
    assert launch["counters"]["bank_conflicts"] == 0


def test_a_mismatch_gives_status_1(gpusim, monkeypatch):
    monkeypatch.setattr("primitives.catalog.Case.run", lambda case: None)
    status, out, _ = gpusim("run", "block_sum")
    assert (status, out[:22]) == (1, "MISMATCH: sums[0] is 0")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_script_has_every_launch_reported(gpusim, script, encoding, newline):
    script.write_text(SCRIPT, encoding=encoding, newline=newline)
    status, out, _ = gpusim("run", script, "--machine", "mi300x", "--", 40)
    assert status == 0
    assert out.index("starting") < out.index("fill on mi300x") < out.index("fill on h100")


def test_a_finding_gives_status_1_and_clean_json(gpusim, script):
    status, out, err = gpusim("run", script, "--json", "--", 39)
    result = json.loads(out)
    assert (status, len(result["launches"])) == (1, 1)
    assert (result["findings"][0]["kind"], result["findings"][0]["line"]) == ("out-of-bounds", 8)
    assert "x[39] is outside" in err


def test_a_scripts_own_error_shows_its_traceback(gpusim, script):
    status, _, err = gpusim("run", script, "--", "many")
    assert (status, "ValueError" in err, "runpy" in err) == (2, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nothing", "no entry 'nothing'"),
        ("run missing.py", "no script missing.py"),
        ("run transpose --set pitch", "NAME=VALUE"),
        ("run transpose pitch=33", "--set pitch=33"),
        ("run transpose --machine a100", "a100"),
        ("run transpose --set pitch=99999", "h100 allows"),
        ("run vector_copy --set width=3 --set n=99", "12 bytes"),
        ("machines missing.toml", "missing.toml"),
    ],
)
def test_bad_input_gives_status_2(gpusim, arguments, message):
    status, out, err = gpusim(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_list_and_machines(gpusim):
    assert "transpose  rows=1024 columns=1024 pitch=32" in gpusim("list")[1]
    assert "block_sum" in [entry["name"] for entry in json.loads(gpusim("list", "--json")[1])]
    assert all(part in gpusim("machines")[1] for part in ("h100", "32 lanes", "mi300x", "64 lanes"))
    assert "measured" in gpusim("machines", "h100")[1]


def test_help_and_version(gpusim):
    status, out, _ = gpusim("-h")
    assert (status, "..." in out.partition("Commands:")[2]) == (0, False)
    assert gpusim("--version")[:2] == (0, f"gpusim {metadata.version('gpusim')}\n")


def test_a_refused_launch_names_the_scripts_line(gpusim, script):
    script.write_text(SCRIPT.replace("64](np.zeros(40", "4096](np.zeros(40"), encoding="utf-8")
    status, _, err = gpusim("run", script)
    assert (status, err.splitlines()[-1]) == (2, f"  at {script}:11: fill[1, 4096](np.zeros(40))")


def test_targets_that_are_nearly_right(gpusim, script, monkeypatch):
    monkeypatch.chdir(script.parent)
    gpusim("run", script, "--save-trace", "saved.trace", "--", 40)
    for arguments, words in [
        (("run", "my kernel"), "write my kernel.py"),
        (("run", "saved.trace"), "a saved trace is for step, plot and report"),
        (("advise", "./saved.trace"), "a saved trace is for step, plot and report"),
        (("step", "kernel.cu"), "gs.load_cuda('kernel.cu')"),
        (("report", "saved.trace", "-o", "page.png"), "use gpusim plot"),
        (("run", script, "--save-trace", "."), "is a folder"),
    ]:
        status, out, err = gpusim(*arguments)
        assert (status, out, words in err) == (2, "", True), err
    script.rename("IDLE.PY").write_text("print(1)", encoding="utf-8")
    assert gpusim("run", "IDLE.PY") == (0, "1\n", "gpusim: IDLE.PY launched no kernel\n")


LONG = """\
import signal
import numpy as np
import gpusim as gs

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"

@gs.kernel
def long(x):
    x[gs.block_idx.x] = 1

x = np.zeros(2**27, np.int8)
try:
    long[x.size, 1](x)
except KeyboardInterrupt:
    print("changed" if x.any() else "untouched")
"""


def test_a_long_launch_shows_progress_on_a_terminal_and_stops_on_ctrl_c(script):
    script.write_text(LONG, encoding="utf-8")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONPATH": str(ROOT)}
    streams = {"stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen([sys.executable, script], env=environment, **streams) as process:
        os.close(terminal)
        shown = b""
        while b"134,217,728 blocks" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b"untouched\n"
    os.close(screen)


def test_a_long_line_is_cut_at_the_column_and_not_at_a_space(gpusim, script):
    long_line = f"x[0] = int({'+'.join(['1'] * 50)})"
    script.write_text(SCRIPT.replace("x[gs.thread_idx.x] = 1", long_line), encoding="utf-8")
    assert f"  {long_line[:57]}...\n" in gpusim("run", script, "--", 40)[1]


def test_a_closed_pipe_ends_a_script_quietly(script):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "gpusim", "run", script, "--", "40"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
