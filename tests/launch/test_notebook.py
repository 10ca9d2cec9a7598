"""In a real Jupyter kernel, whose cells have no files, and are edited and run again."""

import json
import sys

import nbformat
from nbclient import NotebookClient

KERNEL = """\
%matplotlib inline
@gs.kernel
def turn(x, pitch: gs.Const):
    t, tile = gs.thread_idx.x, gs.shared((32, pitch), x.dtype)
    tile[t, 1] = scaled(x[t])
    if t < LIMIT:
        x[t] = tile[t, 1]
"""
HELPER = "@gs.device\ndef scaled(v):\n    return v * 2 if v > 1 else v"
LAUNCH = "x = np.arange(32); run = turn[1, 32](x, 32); print(x[:5])"
TIMED = """\
%%time
@gs.kernel
def ones(x):
    if gs.thread_idx.x < 2:
        x[gs.thread_idx.x] = 1
"""
CELLS = [
    ("import numpy as np, gpusim as gs, viz\nLIMIT = 32", ""),
    (HELPER, ""),
    (KERNEL, ""),
    (LAUNCH, "[0 1 4 6 8]"),
    (HELPER.replace("* 2", "* 3"), ""),
    (LAUNCH, "[ 0  1  6  9 12]"),
    (KERNEL.replace("= tile[t, 1]", "= -tile[t, 1]"), ""),
    ("LIMIT = 3\n" + LAUNCH, "[ 0 -1 -6  3  4]"),
    ("run", "x[t] = -tile[t, 1]"),
    ("viz.banks(turn[1, 32](x, 32, record=True))", "image/png"),
    ("gs.advise(turn, 1, 32, x, 32)", "t, tile = gs.thread_idx.x, gs.shared("),
    ("rows = gs.sweep(lambda p: turn[1, 32](x, p), {'p': [1, 32, 33]}, jobs=1)\nrows", "cycles"),
    ("print(rows.best.parameters, rows[-1].status)", "{'p': 33} fault"),
    ("print(rows[-1].reason)", "tile[t, 1] = scaled(x[t])"),
    (TIMED, ""),
    ("try: ones[1, 32](x)\nexcept gs.CompileError as e: print(e)", "cannot be read"),
    ("import asyncio\nawait asyncio.sleep(0)\n" + KERNEL + LAUNCH, "[0 1 6 3 4]"),
]


def test_cells_that_are_redefined_and_run_again(tmp_path, monkeypatch):
    spec = tmp_path / "kernels" / "ours" / "kernel.json"
    spec.parent.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": command, "display_name": "ours", "language": "python"}))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c, _ in CELLS])
    NotebookClient(notebook, kernel_name="ours", timeout=None).execute(cwd=str(tmp_path))
    for cell, (source, expected) in zip(notebook.cells, CELLS, strict=True):
        assert expected in str(cell.outputs), source
