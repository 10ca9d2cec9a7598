"""Advice is held to its word: each line is pasted into the source, which is then run."""

import json
import runpy
import statistics
import textwrap

import numpy as np
import pytest

import gpusim as gs
from gpusim.tools.advise.result import Figures
from primitives import catalog
from tests.support import recording
from tests.tools.advise.pasting import edited_case, pasted

HEAD = """\
import numpy as np
import gpusim as gs
from primitives import ck

@gs.kernel
def kernel(src, dst):
    t, n = gs.thread_idx.x, 32
    x, y = t % 32, t // 32
"""
TURN = """
for j in range(0, 32, 2):
    tile[y + j, x] = src[y + j, x]
gs.barrier()
for j in range(0, 32, 2):
    dst[y + j, x] = tile[x, y + j]
"""
VECTORS = """
for j in range(0, 32, 8):
    tile.store((t // 8 + j, t % 8 * 4), src.load((t // 8 + j, t % 8 * 4), 4))
gs.barrier()
for j in range(0, 32, 8):
    dst.store((x, y * 4 + j), tile.load((x, y * 4 + j), 4))
"""
BODIES = {
    "plain": "tile = gs.shared((n, n), src.dtype)  # größer" + TURN,
    "over lines": "tile = gs.shared(\n    dtype=src.dtype,\n    shape_or_layout=[n, n],\n)" + TURN,
    "vectors": "tile = gs.shared((n, n), src.dtype)" + VECTORS,
    "a stage of several": "tile = gs.shared((2, n, n), src.dtype)[1, :, :]" + TURN,
    "a pitch that no swizzle suits": "tile = gs.shared((n, 48), src.dtype)" + TURN,
    "viewed anew": "tile = gs.Tensor(gs.shared(n * n, src.dtype), (n, n))" + TURN,
    "viewed from bytes": "tile = gs.Tensor(gs.shared(4300, np.uint8), (n, n), 32, src.dtype)"
    + VECTORS,
    "swizzled badly": "tile = gs.shared((n, n), src.dtype, swizzle=gs.Swizzle(1, 0, 5))" + TURN,
    "a swizzled layout": "rows = gs.SwizzledLayout(gs.Swizzle(1, 2, 3), 0, "
    "gs.Layout((n, n), (n, 1)))\ntile = gs.shared(rows, src.dtype)" + VECTORS,
    "chosen at run time": "a = gs.shared((n, n), src.dtype)\nb = gs.shared((n, n), src.dtype)\n"
    "tile = (a, b)[gs.block_idx.x + src[0, 0].astype(np.int32) % 2]" + TURN,
    "one call, two shapes": "_, tile = [gs.shared((k, n), src.dtype) for k in (4, n)]" + TURN,
    "in a helper": "make = lambda: gs.shared((n, n), src.dtype)\ntile = make()" + TURN,
    "ck": "tile = gs.shared((n, n), src.dtype)\nck.blockwise_copy(src, tile, (2, 32))\ngs.barrier()"
    "\nck.blockwise_copy(tile, dst, (32, 2), dim_access_order=(1, 0))",
}


def source_of(body):
    return HEAD + textwrap.indent(body.strip("\n"), "    ") + "\n"


def load(source, path):
    path.write_text(source, encoding="utf-8")
    return runpy.run_path(str(path))["kernel"]


def launch(kernel, machine):
    src, dst = np.arange(1024, dtype=np.float32).reshape(32, 32), np.zeros((32, 32), np.float32)
    return Figures.of(kernel[1, 64](src, dst, machine=machine)), dst.tobytes()


def follow(source, folder, machine="h100"):
    """The advice is sought on zeros, on which a wrong layout gives the right results too."""
    kernel = load(source, folder / "before.py")
    advice = gs.advise(kernel, 1, 64, *np.zeros((2, 32, 32), np.float32), machine=machine)
    for edit in advice.edits:
        assert f"\n{edit.new}\n" in str(advice)
    edited = load(pasted(source, advice.as_dict()["edits"]), folder / "after.py")
    (before, expected), (after, found) = launch(kernel, machine), launch(edited, machine)
    assert (before, after, found) == (advice.before, advice.after, expected)
    return advice


@pytest.mark.parametrize("name", BODIES)
def test_the_pasted_line_gives_the_promised_figures_and_the_same_results(name, machine, tmp_path):
    advice = follow(source_of(BODIES[name]), tmp_path, machine)
    assert advice.before.bank_conflicts > advice.after.bank_conflicts == 0, str(advice)


def test_a_layout_that_a_view_would_not_follow_is_not_offered(tmp_path):
    body = "tile = gs.shared((n, n), src.dtype)\ncolumns = gs.Tensor(tile, gs.Layout((n, n)))"
    body += TURN.replace("tile[x, y + j]", "columns[y + j, x]")
    advice = follow(source_of(body), tmp_path)
    assert advice.after.bank_conflicts == 0
    assert "swizzle=" in advice.edits[0].new
    assert [note[:4] for note in advice.tensors[0].notes] == ["not "]


@pytest.mark.parametrize("most", [1 << 21, 32 * 50])
def test_a_view_that_would_silently_read_other_elements_is_noticed(most, tmp_path, monkeypatch):
    monkeypatch.setattr("gpusim.tools.advise.traffic._MOST_VISITS", most)
    rows = "gs.SwizzledLayout(gs.Swizzle(1, 0, 5), 0, gs.Layout((n, n), (n, 1)))"
    body = f"tile = gs.shared({rows}, src.dtype)\nview = gs.Tensor(tile, {rows})"
    body += TURN.replace("tile[x, y + j]", "view[x, y + j]").replace(
        "tile[y + j, x]", "tile[x, y + j]"
    )
    advice = follow(source_of(body), tmp_path)
    assert not advice.edits
    assert "has a layout of its own" in str(advice)


def test_it_says_so_when_nothing_helps(tmp_path):
    body = (
        "tile = gs.shared(1024, src.dtype)\nfor j in range(4):\n"
        "    tile.store(t * 4 + j * 256, src.load((t // 8 + j * 8, t % 8 * 4), 4))\n"
        "gs.barrier()\ndst[y, x] = tile[x * 4]"  # one word of each vector: 8 banks at the most
    )
    advice = follow(source_of(body), tmp_path)
    assert advice.before.bank_conflicts == 2 * 3
    assert not advice.edits
    assert "tile (" in str(advice)
    assert "nothing helps" in str(advice)
    assert "16-byte accesses" in str(advice)


def test_a_file_that_lacks_the_module_is_told_to_import_it(tmp_path):
    source = source_of(BODIES["plain"]).replace("import gpusim as gs", "import gpusim as sim")
    assert "sim.shared(" in follow(source.replace("gs.", "sim."), tmp_path).edits[0].new
    names = "from gpusim import barrier, kernel, shared, thread_idx"
    source = source.replace("import gpusim as sim", names).replace("gs.", "")
    arrays = np.zeros((2, 32, 32), np.float32)
    advice = gs.advise(load(source, tmp_path / "bare.py"), 1, 64, *arrays)
    assert "needs `import gpusim as gs`" in str(advice).replace("\n", " ")


def test_a_primitives_own_scratch_is_named_and_left(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusim.tools.advise.sites.is_library", lambda file: True)
    advice = follow(source_of(BODIES["plain"]), tmp_path)
    assert not advice.edits
    assert "the primitive called here allocates it" in str(advice)


def test_conflicts_in_few_blocks_of_many_are_found_and_no_array_changes():
    @gs.kernel
    def rare(out):
        t, tile = gs.thread_idx.x, gs.shared(1024, np.int32)
        at = t * 32 if gs.block_idx.x == 7 else t
        tile[at] = t
        out[gs.block_idx.x, t] = tile[at]

    out = np.zeros((100, 32), np.int32)
    advice = gs.advise(rare, 100, 32, out)
    assert advice.before.bank_conflicts == 62
    assert "Swizzle(5,0,5)" in str(advice)
    assert not out.any()


def test_a_kernel_with_a_finding_gets_no_advice(tmp_path):
    kernel = load(source_of(BODIES["plain"].replace("gs.barrier()", "")), tmp_path / "racy.py")
    with pytest.raises(gs.KernelError, match="race"):
        gs.advise(kernel, 1, 64, *np.ones((2, 32, 32), np.float32))


@pytest.mark.parametrize(
    ("entry", "settings"),
    [
        ("cute_ldmatrix", {"rows": 128, "columns": 64, "swizzle": False}),
        ("cute_pipeline", {"rows": 70, "columns": 200, "swizzle": False}),
        ("cute_swizzle", {"rows": 64, "columns": 64, "bits": 2, "dtype": "float16"}),
    ],
)
def test_ldmatrix_and_cp_async_in_the_catalog(entry, settings, tmp_path):
    case = catalog.find(entry).case("h100", **settings)
    advice = gs.advise(case.kernel, case.grid, case.block, *case.args)
    edited = edited_case(case, json.loads(json.dumps(advice.as_dict()))["edits"], tmp_path)
    assert Figures.of(edited.run()) == advice.after
    assert edited.mismatch() is None
    assert advice.before.bank_conflicts > advice.after.bank_conflicts == 0


@pytest.mark.parametrize(
    "recorded", recording("h100/advice.json")["cases"], ids=lambda c: c["entry"]
)
def test_an_h100_ran_the_suggestions_faster_and_counted_the_same_conflicts(recorded, tmp_path):
    before, after = recorded["before"], recorded["after"]
    assert before["matches"]
    assert after["matches"]
    assert max(after["cycles"]) < min(before["cycles"])
    case = catalog.find(recorded["entry"]).case("h100", **recorded["settings"])
    for side, launch in ((before, case), (after, edited_case(case, recorded["edits"], tmp_path))):
        conflicts = launch.run(check=False, timing=False).counters.bank_conflicts
        assert conflicts == statistics.median(side["bank_conflicts"])


def test_conflicts_that_are_left_are_named_by_line(tmp_path):
    body = BODIES["plain"] + "flat = gs.shared(1024, src.dtype)\n"
    body += "for step in (2, 3, 5, 6, 10, 12, 32):\n    flat[x * step] = 0\n"
    advice = follow(source_of(body), tmp_path)
    line = source_of(body).count("\n")
    assert f"left: {advice.after.bank_conflicts} at {tmp_path}/before.py:{line}." in advice.notes[0]
