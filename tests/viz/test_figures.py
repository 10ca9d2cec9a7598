import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import gpusim as gs
import viz
from gpusim.layout import row_major
from primitives import ck_tile, collective, cute
from tests.trace.kernels import entry, strided, warp_sum
from viz import holders


def labels(plot, panel=0):
    """What is written in a panel, by place."""
    return {text.get_position(): text.get_text() for text in plot.axes[panel].texts}


def assert_legible(plot):
    """Every text lies within the figure, and clear of every other."""
    canvas, drawn, original = FigureCanvasAgg(plot), {}, Text.draw
    canvas.draw()

    def draw(text, renderer):
        if text.get_visible() and text.get_text():
            drawn[text] = Text.get_window_extent(text, renderer).padded(-1)
        original(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", draw)
        plot.set_layout_engine("none")
        canvas.draw()
    boxes, texts = np.array([box.extents for box in drawn.values()]), list(drawn)
    outside = (boxes[:, :2] < 0).any(axis=1) | (boxes[:, 2:] > plot.bbox.size).any(axis=1)
    assert [texts[index] for index in np.flatnonzero(outside)] == []
    before = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=2)
    assert [(texts[a], texts[b]) for a, b in np.argwhere(np.triu(before & before.T, 1))] == []
    assert plot.axes[0].get_xlabel()


@gs.kernel
def eight_rows(out, layout):
    tile, lane = gs.shared(layout, np.float16), gs.lane_id()
    for row in range(8):
        tile.store((row, 2 * lane), (0, 0))
    gs.sync_warp()
    out.store((lane, 0), gs.nvidia.ldmatrix(tile, (lane % 8, 0), matrices=1))


@pytest.mark.parametrize(
    ("swizzle", "finding"),
    [
        (gs.Swizzle(0, 3, 3), "8-way bank conflict: lanes 0-7 meet in bank 0"),
        (gs.Swizzle(3, 3, 3), "No bank conflict: this load of tile takes 1 wavefront, the fewest"),
        (gs.Swizzle(3, 3, 4), "2-way bank conflict: lanes 0, 1 meet in bank 0"),
    ],
)
def test_rows_read_as_ldmatrix_does(swizzle, finding):
    layout = cute.composition(swizzle, row_major((8, 64)))
    run = eight_rows[1, 32](np.zeros((32, 2), np.float16), layout, record=True)
    plot = viz.banks(run.trace.accesses("shared")[-1])
    assert plot.finding.startswith(finding)
    banks = {int(lane): x - 1.5 for (x, _), lane in labels(plot).items()}
    assert banks == {lane: layout(lane, 0) // 2 % 32 for lane in range(8)}
    assert_legible(plot)


def test_banks_are_in_the_machines_own_groups():
    @gs.kernel
    def vectors(out):
        tile = gs.shared((64, 4), np.float32)
        tile.store((gs.lane_id(), 0), (1, 2, 3, 4))
        out.store((gs.lane_id(), 0), tile.load((gs.lane_id(), 0), 4))

    run = vectors[1, 64](np.zeros((64, 4), np.float32), machine="mi300x", record=True)
    rows = {}
    for (_, wavefront), lane in labels(viz.banks(run.trace.accesses("shared")[1])).items():
        rows.setdefault(wavefront, set()).add(int(lane))
    assert [rows[row] for row in range(8)] == list(
        map(set, run.machine.shared.lane_groups("load", 16))
    )


def four_waves(replicas):
    """64x32 on four wave64s. A wave has 16 or 32 rows, and a lane 4 columns of 2 or 4 rows."""
    return ck_tile.TileDistribution(
        [replicas],
        [[4 // replicas, 8, 2 * replicas], [8, 4]],
        [[0, 1], [1, 2]],
        [[0, 0], [1, 0]],
        [1, 2],
        [2, 1],
    )


@pytest.mark.parametrize(
    ("replicas", "owners", "cell"),
    [
        (1, "wave 0, lane 18, register 5", ["T18", "r5"]),
        (2, "wave 0, lane 10, register 5 and by wave 2, lane 10, register 5", ["T10+", "r5"]),
    ],
)
def test_who_holds_an_element(replicas, owners, cell):
    plot = viz.ownership(four_waves(replicas), (5, 9))
    assert plot.finding == f"Element (5, 9) is held by {owners}"
    assert " and by ".join(map(str, four_waves(replicas).owners(5, 9))) == owners
    assert [text for (x, y), text in labels(plot, 1).items() if x == 9 and round(y) == 5] == cell
    assert_legible(plot)


def test_a_factor_that_is_unused_or_used_twice_is_refused_by_name():
    with pytest.raises(gs.CompileError, match=r"hs_lengthss\[0\]\[1\], of length 8, is unused"):
        viz.ownership(ck_tile.TileDistribution([], [[64, 8]], [[1]], [[0]], [], []))
    with pytest.raises(
        gs.CompileError, match=r"hs_lengthss\[0\]\[0\], of length 64, is used twice"
    ):
        viz.ownership(ck_tile.TileDistribution([], [[64]], [[1]], [[0]], [1], [0]))


def tiled(threads, values):
    atom = cute.CopyAtom(cute.UniversalCopy(32), np.float32)
    return cute.make_tiled_copy(atom, row_major(threads), gs.Layout(values))


def test_holders_are_those_that_the_primitives_name():
    copy, spread = tiled((4, 8), (2, 3)), four_waves(2)
    for held, elements in (
        (holders.of_copy(copy, "dst", 32), copy.elements),
        (holders.of_distribution(spread), spread.elements),
    ):
        for thread in (0, 13, 31):
            own = held.elements[held.threads == thread]
            assert list(zip(*np.unravel_index(own, held.shape), strict=True)) == list(
                elements(thread)
            )


def test_coalescing_shows_each_lane_at_its_bytes():
    run = strided[1, 32](np.zeros(99, np.float32), np.zeros(32, np.float32), 2, 1, record=True)
    plot = viz.worst(run)
    assert (
        plot.finding
        == "This load of x takes 8 sectors where 4 would do: 50% of their bytes go unused"
    )
    assert labels(plot) == {((8 * n + 6) % 128, n // 16): str(n) for n in range(32)}
    assert viz.efficiency(run).finding.endswith("it needs 67% of its sectors")


def test_lane_flow(machine):
    lanes = machine.warp_size
    plot = viz.lane_flow(
        warp_sum[1, lanes](np.zeros(lanes, np.int32), machine=machine, record=True)
    )
    steps, total = {32: (5, 496), 64: (6, 2016)}[lanes]
    assert (
        plot.finding
        == f"After {steps} shuffles, lane 0 holds {total}, which draws on {lanes} lanes"
    )
    assert labels(plot)[3, 1] == str(3 + 3 + lanes // 2)
    assert_legible(plot)


def test_shuffles_by_index_are_named_by_their_pattern_and_a_whole_tree_is_drawn():
    @gs.kernel
    def rotate(out):
        value = lane = gs.lane_id()
        for source in [lane + 16, lane + 63, lane ^ 5, lane * 3] * 3:
            value += gs.shuffle(value, source % 64)
        out[lane] = value

    plot = viz.lane_flow(rotate[1, 64](np.zeros(64, np.int32), machine="mi300x", record=True))
    names = [name.get_text() for name in plot.axes[0].get_yticklabels()]
    assert names == ["lane + 16", "lane - 1", "lane ^ 5", "by index"] * 3


@pytest.mark.parametrize("dtype", ["int16", "float16", "bfloat16", "float32", "int64", "float64"])
@pytest.mark.parametrize("primitive", [collective.warp_scan, collective.warp_reduce])
def test_lanes_show_values_of_any_width(dtype, primitive):
    @gs.kernel
    def combine(x):
        x[gs.lane_id()] = primitive(x[gs.lane_id()])

    x = (np.arange(32) % 5 - 4).astype(dtype)
    plot = viz.lane_flow(combine[1, 32](x.copy(), record=True))
    assert " holds -67, which draws on 32 lanes" in plot.finding
    rows = labels(plot)
    end = max(row for _, row in rows)
    sums = x.astype(int).cumsum() if primitive is collective.warp_scan else [-67] * 32
    assert [rows[lane, 0] for lane in range(32)] == list(map(str, x.astype(int)))
    assert [rows[lane, end] for lane in range(32)] == list(map(str, sums))


@pytest.mark.parametrize(("dtype", "words"), [("f4", "-5.5"), ("f2", "-5.5"), ("i4", "-5")])
def test_a_value_shuffled_straight_from_memory_keeps_its_type(dtype, words):
    @gs.kernel
    def spread(x):
        x[gs.lane_id()] = gs.shuffle(x[gs.lane_id()], 5)

    plot = viz.lane_flow(spread[1, 32]((-0.5 - np.arange(32)).astype(dtype), record=True))
    assert f"lane 0 holds {words}, which" in plot.finding


def test_plots_of_runs_are_legible(machine):
    slow, fast = (entry("transpose", machine, rows=64, columns=64, pitch=n) for n in (32, 33))
    thin = entry("vector_copy", machine, n=999, width=1, stride=3, dtype="uint8")
    wide = entry("vector_copy", machine, n=999, width=1, stride=40)
    both = viz.compare(slow, fast, ("plain", "padded"))
    assert both.finding.startswith("padded takes")
    assert "93.9% fewer shared wavefronts" in both.finding
    plots = [
        viz.banks(slow),
        viz.efficiency(slow),
        viz.timeline(slow),
        viz.access_order(slow),
        both,
    ]
    for plot in (*plots, viz.coalescing(thin), viz.coalescing(wide)):
        assert_legible(plot)


def test_each_stall_of_a_timeline_has_its_own_colour():
    (legend,) = viz.timeline(entry("transpose", rows=256, columns=256)).legends
    names = {text.get_text().partition(",")[0] for text in legend.texts}
    assert {"L1 pipe busy", "other warps issuing"} <= names
    assert len({patch.get_facecolor() for patch in legend.get_patches()}) == len(names)


@pytest.mark.parametrize("draw", [viz.ownership, viz.access_order])
@pytest.mark.parametrize("tile", [gs.Layout(1), tiled((8, 32), (16, 4))])
def test_tiny_and_large_tiles_are_legible(draw, tile):
    assert_legible(draw(tile))


def test_formats_and_notebooks(tmp_path):
    plot = viz.ownership(gs.Layout((4, 2), (2, 1)), shape=(2, 4))
    for suffix, start in ((".png", b"\x89PNG"), (".svg", b"<?xml"), (".PDF", b"%PDF")):
        plot.save(tmp_path / f"p{suffix}")
        assert (tmp_path / f"p{suffix}").read_bytes().startswith(start)
    assert plot._repr_png_().startswith(b"\x89PNG")


def test_text_is_never_a_formula():
    run = strided[1, 32](np.zeros(32), np.zeros(32), 1, 0)
    plot = viz.compare(run, run, (r"$\bad{$", "\x1b$"))
    assert plot.finding.endswith("cost the same")
    assert b"\x1b" not in plot.render(".svg")


def test_refusals():
    plain, untimed = (
        strided[1, 32](np.zeros(32), np.zeros(32), 1, 0, timing=False, record=r)
        for r in (None, True)
    )
    for draw, words in [
        (lambda: viz.coalescing(plain), r"launch with record=\[0\]"),
        (lambda: viz.banks(untimed), "no access to shared memory"),
        (lambda: viz.banks(untimed.trace[0]), "is not an access"),
        (lambda: viz.timeline(untimed), "timing=True"),
        (lambda: viz.ownership("tile"), "not str"),
        (lambda: viz.ownership(gs.Layout((4, 4)), (4, 0)), "has no element"),
        (lambda: viz.ownership(gs.Layout((1 << 15, 1 << 15))), "1 to 262,144 elements"),
        (lambda: viz.ownership(gs.Layout((8, 4)), shape=(2, 2)), "inside a tile"),
    ]:
        with pytest.raises(gs.TraceError, match=words):
            draw()
