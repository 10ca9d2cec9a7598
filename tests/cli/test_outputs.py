import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs

SMALL = ("--set", "rows=64", "--set", "columns=64")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "32-way bank conflict: lanes 0-31 meet in bank 0"),
        (("--tensor", "dst"), "This store of dst takes 4 sectors, the fewest possible"),
        (("--kind", "efficiency"), "wastes the most"),
        (("--kind", "ownership", "--tensor", "tile"), "Each of 256 threads reads 4 elements"),
        (("--kind", "order"), "Thread 0 moves 4 elements in 4 accesses"),
        (("--kind", "timeline", "--block", "1,1"), "The warps of block 3"),
        (("--against", "pitch=33"), "pitch=33 takes"),
    ],
)
def test_plot(gpusim, tmp_path, options, words):
    status, out, _ = gpusim("plot", "transpose", *SMALL, *options, "-o", tmp_path / "p.svg")
    assert (status, words in out) == (0, True)
    assert "<svg" in (tmp_path / "p.svg").read_text(encoding="utf-8")


def test_a_script_is_set_against_itself_with_another_argument(gpusim, tmp_path):
    script = tmp_path / "gather.py"
    script.write_text(
        "import sys\nimport numpy as np\nfrom tests.trace.kernels import strided\n"
        "stride = int(sys.argv[-1].removeprefix('--stride='))\n"
        "strided[1, 32](np.zeros(256), np.zeros(32), stride, 0, timing=False)\n",
        encoding="utf-8",
    )
    options = ("--against", "stride=1", "-o", tmp_path / "p.svg", "--", "--stride=4")
    assert "stride=1 takes 60% fewer global sectors" in gpusim("plot", script, *options)[1]


def test_the_worst_access_may_be_global_and_in_a_saved_trace(gpusim, tmp_path):
    gpusim(
        "run",
        "vector_copy",
        "--set",
        "n=4096",
        "--set",
        "stride=2",
        "--save-trace",
        tmp_path / "t.trace",
    )
    status, out, _ = gpusim("plot", tmp_path / "t.trace", "-o", tmp_path / "p.png")
    assert (status, "takes 32 sectors where 16 would do" in out) == (0, True)
    assert gpusim("report", tmp_path / "t.trace", "-o", tmp_path / "r.html")[0] == 0
    assert "32 sectors where 16 would do" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("-o", "p.gif"), "saved as .png, .svg, .pdf"),
        (("-o", "no/p.png"), "there is no folder no"),
        (("-o", "p.png", "--line", "2"), "no access to global or shared memory, line 2"),
        (("-o", "p.png", "--tensor", "z"), "not one of the kernel's tensors: src, dst, tile"),
        (("-o", "p.png", "--kind", "lanes"), "the trace has no shuffle"),
        (("-o", "p.png", "--kind", "timeline", "--line", "2"), "--line does not apply"),
        (("-o", "p.png", "--kind", "compare"), "--against"),
    ],
)
def test_a_bad_plot_writes_nothing(gpusim, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    status, _, err = gpusim("plot", "transpose", *SMALL, *options)
    assert (status, words in err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_saved_arrays_are_plain_npz(gpusim, tmp_path):
    path = tmp_path / "case.npz"
    assert (
        gpusim("run", "transpose", *SMALL, "--set", "dtype=bfloat16", "--save-arrays", path)[0] == 0
    )
    with np.load(path) as arrays:
        assert set(arrays) == {"gpusim", "input_src", "input_dst", "expected_dst"}
        assert (arrays["expected_dst"] == arrays["input_src"].T).all()
        assert not arrays["input_dst"].any()
        assert json.loads(arrays["gpusim"].tobytes())["launch"]["grid"] == [2, 2, 1]
    assert gs.testing.load_arrays(path).expected["dst"].dtype == ml_dtypes.bfloat16
    with pytest.raises(gs.TraceError, match="not a gpusim trace file"):
        gs.load_trace(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(gs.TraceError, match="truncated"):
        gs.testing.load_arrays(path)


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "gpusim", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "gpusim.cli" in imported
    assert imported.isdisjoint({"numba", "matplotlib", "textual"})
