import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from gpusim.testing import Golden
from tests.trace.kernels import entry, line_in, strided


@gs.kernel
def scale(x, y, wrong, flip: gs.Const, stride: gs.Const):
    i = gs.block_idx.x * 64 + (gs.thread_idx.x ^ flip)
    value = x[i * stride] * 2 + (i == wrong)
    y[i] = value


@pytest.fixture
def pin(tmp_path):
    def launch(update=False, blocks=4, wrong=-1, flip=0, stride=1, machine="h100", **options):
        x, y = np.arange(64 * blocks, dtype=np.float32).repeat(stride), np.zeros(64 * blocks, "f4")
        golden = Golden(tmp_path, "scale", update)
        with golden.recording():
            golden(scale[blocks, 64](x, y, wrong, flip, stride, machine=machine), y=y, **options)

    return launch


def test_a_missing_file_fails_and_each_machine_has_its_own(pin, tmp_path):
    pin(update=True)
    pin()
    with pytest.raises(
        AssertionError, match=r"no golden file .*scale.mi300x.json.*--update-golden"
    ):
        pin(machine="mi300x")
    pinned = json.loads((tmp_path / "scale.h100.json").read_text())
    assert pinned["accesses"]["warps"]["warp 1 global"] == ["load x: 32..63", "store y: 32..63"]
    assert pinned["counters"]["global_load_sectors"] == 32
    assert pinned["counters"].keys().isdisjoint({"cycles", "instructions"})


@pytest.mark.parametrize("blocks", [4, 1000])
def test_a_wrong_value_names_its_thread_and_line(pin, tmp_path, blocks):
    pin(update=True, blocks=blocks)
    assert (tmp_path / "scale.h100.json").stat().st_size < 5000
    wrong = 64 * (blocks - 2) + 37
    with pytest.raises(AssertionError) as caught:
        pin(blocks=blocks, wrong=wrong)
    assert (
        f"y[{wrong}] is {2 * wrong + 1}.0, and was {2 * wrong}.0; thread 37 of block {blocks - 2} "
        f"wrote it at\n  {__file__}:{line_in(scale, 'y[i] =')}\n    y[i] = value"
    ) in str(caught.value)


def test_the_order_is_pinned_where_the_first_blocks_overflow_the_trace(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusim.testing.golden.MOST_INSTRUCTIONS", 20_000)

    @gs.kernel
    def count(x, flip):
        for _ in gs.loop(2000):
            x[gs.block_idx.x, gs.thread_idx.x ^ flip] += 1

    def launch(update, flip):
        golden, x = Golden(tmp_path, "count", update), np.zeros((8, 32), np.int32)
        with golden.recording():
            golden(count[8, 32](x, flip), x=x)
        assert (x == 2000).all()

    launch(True, 0)
    launch(False, 0)
    with pytest.raises(AssertionError, match=r"touches x\[0, 1\] where it touched x\[0, 0\]"):
        launch(False, 1)


def test_an_array_needs_a_name(tmp_path):
    y = np.zeros(32)
    with pytest.raises(TypeError, match=r"as in golden\(run, y=y\)"):
        Golden(tmp_path, "copy")(strided[1, 32](np.zeros(32), y, 1, 0), y)


def test_another_order_fails_though_outputs_and_counters_agree(pin):
    pin(update=True)
    with pytest.raises(AssertionError) as caught:
        pin(flip=1)
    _, only = str(caught.value).split("\n- ")
    assert only.startswith("thread 0 of block 0 diverges first: its global access 1, a load, ")
    assert f"touches x[1] where it touched x[0], at\n  {__file__}:{line_in(scale, 'x[i')}" in only


def test_counters_and_cycles(pin):
    pin(update=True, cycles=True)
    pin(cycles=True)
    with pytest.raises(
        AssertionError, match=r"global_load_sectors is 256 \(256 at .*was 32"
    ) as caught:
        pin(stride=8, cycles=True)
    assert "cycles is" in str(caught.value)


def test_a_late_access_of_a_long_loop(tmp_path):
    @gs.kernel
    def walks(x, odd):
        for trip in gs.loop(3000):
            x[trip, gs.thread_idx.x ^ (trip == odd)] = 1

    def launch(update, odd):
        run = walks[1, 32](np.zeros((3000, 32), np.int32), odd, record=True)
        Golden(tmp_path, "walks", update)(run)

    launch(True, -1)
    with pytest.raises(
        AssertionError, match=r"from its global access 2689 on, the accesses differ"
    ):
        launch(False, 2900)


@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int8, np.uint64, bool]
)
@pytest.mark.parametrize("size", [5, 5000])
def test_any_changed_bit_is_found(tmp_path, dtype, size):
    run = strided[1, 32](np.ones(32), np.ones(32), 1, 0)
    values = (np.arange(size) % 2).astype(dtype)
    Golden(tmp_path, "bits", True)(run, v=values, none=values[:0], one=values[0])
    Golden(tmp_path, "bits")(run, v=values, none=values[:0], one=values[0])
    changed = values.copy()
    changed.view(f"u{values.itemsize}")[size - 2] ^= 1
    with pytest.raises(AssertionError, match=rf"v\[{size - 2}\] is .*, and was (0|1|False|True)"):
        Golden(tmp_path, "bits")(run, v=changed, none=values[:0], one=values[0])


def test_zeros_and_nans_differ_by_their_bits(tmp_path):
    run = strided[1, 32](np.ones(32), np.ones(32), 1, 0)
    Golden(tmp_path, "t", True)(run, v=np.array([0.0, np.nan], np.float32))
    for values, words in (([-0.0, np.nan], "is -0.0, and was 0.0"), ([0, -np.nan], "is nan:0xffc")):
        with pytest.raises(AssertionError, match=words):
            Golden(tmp_path, "t")(run, v=np.array(values, np.float32))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:200], "truncated or damaged"),
        (lambda text: text.replace('"outputs"', '"other"'), "truncated or damaged"),
        (lambda text: "[1]", "is not a gpusim golden file"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "of version 2"),
    ],
)
def test_a_bad_file(pin, tmp_path, damage, words):
    pin(update=True)
    path = tmp_path / "scale.h100.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(gs.TraceError, match=words):
        pin()


def test_assertions_name_the_line():
    x, y = np.zeros(64, np.float32), np.zeros(32, np.float32)
    gs.testing.assert_coalesced(strided[1, 32](x, y, 1, 0))
    gs.testing.assert_coalesced(strided[1, 32](x, y, 1, 1), efficiency=0.85)
    words = rf"kernels.py:{line_in(strided, 'y[')}: not coalesced: 12 sectors where 8 would do"
    with pytest.raises(AssertionError, match=words):
        gs.testing.assert_coalesced(strided[1, 32](x, y, 2, 0))
    gs.testing.assert_no_bank_conflicts(entry("transpose", rows=32, columns=32, pitch=33))
    words = r"(?s)992 bank conflicts.*tile\[tx, ty \+ j\].*lanes 0-31 meet in bank 0"
    with pytest.raises(AssertionError, match=words):
        gs.testing.assert_no_bank_conflicts(entry("transpose", rows=32, columns=32))


TEST = """\
import sys
import pytest

def test_nothing_is_imported_until_it_is_used():
    assert not {"gpusim", "numpy"} & sys.modules.keys()

class TestFill:
    @pytest.mark.parametrize("name", ["a/b"])
    def test_fill(self, golden, name):
        import numpy as np
        import gpusim as gs

        @gs.kernel
        def fill(x):
            x[gs.thread_idx.x] = 7

        for size in (32, 8):
            x = np.zeros(size, np.int32)
            golden(fill[1, size](x, timing=False), x=x)
"""


def test_the_plugin(tmp_path):
    def pytest_on(source, *options):
        (tmp_path / "test_it.py").write_text(source)
        command = [sys.executable, "-B", "-m", "pytest", "-q", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "2 passed" in pytest_on(TEST, "--update-golden")
    assert len(list((tmp_path / "golden" / "test_it").iterdir())) == 2
    assert "2 passed" in pytest_on("# moved\n\n" + TEST.replace("fill(x):", "fill(x):\n"))
    assert "x[0] is 8, and was 7; thread 0 of block 0" in pytest_on(TEST.replace("= 7", "= 8"))


def test_after_a_new_swizzle_the_old_access_is_named_by_its_offset(tmp_path):
    @gs.kernel
    def staged(x, swizzle):
        tile = gs.shared((2, 32), x.dtype, swizzle=swizzle)
        tile[1, gs.thread_idx.x] = x[gs.thread_idx.x]

    x = np.zeros(32, np.float32)
    Golden(tmp_path, "staged", True)(staged[1, 32](x, gs.Swizzle(1, 0, 5), record=True))
    with pytest.raises(
        AssertionError, match=r"tile\[1, 0\] at offset 32 where it touched offset 33"
    ):
        Golden(tmp_path, "staged", False)(staged[1, 32](x, None, record=True))
