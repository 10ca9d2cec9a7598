import itertools
import json
import random
import runpy

import numpy as np
import pytest

import gpusim as gs
from gpusim.trace import files
from tests.trace.kernels import entry, reversed_run

SCRIPT = """\
import numpy as np
import gpusim as gs

@gs.kernel
def squares(x):
    größe = gs.thread_idx.x * gs.thread_idx.x
    x[gs.thread_idx.x] = größe

run = squares[1, 32](np.zeros(32, np.int32), record=True)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "reverse.trace"
    reversed_run(record=True)[0].trace.save(path)
    return path


def test_a_saved_trace_opens_without_its_source(tmp_path):
    script = tmp_path / "gone.py"
    script.write_text(SCRIPT, encoding="utf-8")
    original = runpy.run_path(str(script))["run"].trace
    original.save(tmp_path / "t")
    script.unlink()
    trace = gs.load_trace(tmp_path / "t")
    write = trace.last_writer("x", 7)
    assert (write.source, write.value) == ("x[gs.thread_idx.x] = größe", 49)
    assert write.variable("größe")[9] == 81
    assert [(repr(s), s.cycle, s.stall) for s in trace] == [
        (repr(s), s.cycle, s.stall) for s in original
    ]


def test_it_is_compressed_and_has_no_pickle(tmp_path):
    trace = entry("cute_swizzle", "mi300x").trace
    trace.save(tmp_path / "t")
    with np.load(tmp_path / "t", allow_pickle=False) as arrays:
        assert sum(arrays[name].nbytes for name in arrays) > 2 * (tmp_path / "t").stat().st_size
    loaded = gs.load_trace(tmp_path / "t")
    assert loaded.header.buffers == trace.header.buffers
    assert list(map(repr, loaded.thread(0, 70))) == list(map(repr, trace.thread(0, 70)))


def test_foreign_and_missing_files(tmp_path):
    (tmp_path / "text").write_text("hello")
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "other.npz", x=np.zeros(3))
    np.savez(tmp_path / "pickled.npz", gpusim=np.array([{}], object))
    for name in ("text", "empty", "other.npz", "pickled.npz"):
        with pytest.raises(gs.TraceError, match=f"{name} is not a gpusim trace file"):
            gs.load_trace(tmp_path / name)
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(gs.TraceError, match="cannot read"):
            gs.load_trace(path)


def test_a_newer_file(saved, monkeypatch):
    monkeypatch.setattr(files, "VERSION", 0)
    with pytest.raises(gs.TraceError, match="of version 1, and this gpusim reads version 0"):
        gs.load_trace(saved)


def test_truncated_and_damaged_files(saved, tmp_path):
    data, path, choices = saved.read_bytes(), tmp_path / "t", random.Random(0)
    for length in (10, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(gs.TraceError, match="truncated or damaged"):
            gs.load_trace(path)
    whole = list(map(repr, gs.load_trace(saved)))
    for _ in range(100):
        damaged = bytearray(data)
        damaged[choices.randrange(len(data))] ^= 1 << choices.randrange(8)
        path.write_bytes(damaged)
        try:
            trace = gs.load_trace(path)
        except gs.TraceError:
            continue
        assert list(map(repr, trace)) == whole  # the bit was in a date or the like


def test_parts_that_disagree(saved, tmp_path):
    with np.load(saved) as arrays:
        parts = dict(arrays)
    np.savez(tmp_path / "t.npz", **parts | {"log.words": parts["log.words"][:3]})
    with pytest.raises(gs.TraceError, match="its rows do not agree"):
        gs.load_trace(tmp_path / "t.npz")


@pytest.mark.parametrize("timing", [True, False])
def test_perfetto(tmp_path, timing):
    run, _ = reversed_run(record=[1], timing=timing)
    run.trace.to_perfetto(tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [e["args"]["name"] for e in events if e["ph"] == "M"] == ["block 1", "warp 0", "warp 1"]
    slices = [e for e in events if e["ph"] == "X"]
    each_warp = sum(each.counted for each in run.program.instructions)
    assert sum(e["cat"] != "stall" for e in slices) == 2 * each_warp
    assert ("global memory latency" in {e["name"] for e in slices}) == timing
    own = [(e["ts"], e["ts"] + e["dur"]) for e in slices if e["tid"] == 1]
    assert all(a[1] <= b[0] + 1e-9 for a, b in itertools.pairwise(own))
    with pytest.raises(gs.TraceError, match="cannot write"):
        run.trace.to_perfetto(tmp_path / "no" / "t.json")
