from dataclasses import replace

import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile
from primitives.ck_tile import TileDistribution
from tests.primitives.ck.support import MACHINE_OF, for_each, results
from tests.primitives.ck_tile.support import dump, random_distribution, rows_of, scatter

CASES = results("tile_distribution", "ck_tile")


def as_lists(nested):
    return [as_lists(item) for item in nested] if isinstance(nested, tuple | list) else nested


def flat_indices(distribution):
    return np.arange(np.prod(distribution.lengths, dtype=int)).reshape(distribution.lengths)


@for_each(CASES)
def test_matches_upstream_on_the_host(case):
    distribution = TileDistribution(**case["encoding"])
    for name in (
        *("wave_size", "num_threads", "lengths", "ys_lengths", "thread_buffer_size"),
        *("spans", "does_p_own_r", "ps_over_rs_derivative"),
    ):
        assert as_lists(getattr(distribution, name)) == case[name]
    flat = flat_indices(distribution)
    held = [[flat[x] for x in distribution.elements(t)] for t in range(case["num_threads"])]
    assert held == case["x"]
    if "embed_outer" in case:
        outer, inner = (TileDistribution(**case[f"embed_{side}"]) for side in ("outer", "inner"))
        assert ck_tile.make_embed_tile_distribution_encoding(outer, inner) == distribution


@for_each(CASES)
def test_reduced_encodings_match_upstream(case):
    distribution = TileDistribution(**case["encoding"])
    for entry in case["reduced"]:
        reduced = ck_tile.make_reduce_tile_distribution_encoding(distribution, entry["dims"])
        if entry["encoding"] is not None:  # upstream fails to compile some, by accident
            assert reduced == TileDistribution(**entry["encoding"])
        for thread, held in enumerate(case["x"]):
            rows = np.delete(np.unravel_index(held, case["lengths"]), entry["dims"], axis=0)
            assert set(reduced.elements(thread)) == set(map(tuple, rows.T))


@for_each(CASES)
def test_matches_upstream_in_a_kernel(case):
    distribution = TileDistribution(**case["encoding"])
    visited = []

    @gs.kernel
    def kernel(flat, held, replicas):
        tile = ck_tile.make_static_distributed_tensor(np.int64, distribution)

        def visit(index):
            tile[index] = flat[ck_tile.get_x_indices_from_distributed_indices(distribution, index)]
            record(distribution.slot(index))

        ck_tile.sweep_tile(tile, visit)
        dump(tile, held)
        thread = ck_tile.get_partition_index(distribution)
        for r, digit in enumerate(distribution.calculate_rs_index_from_ps_index(thread)):
            replicas[gs.thread_idx.x, r] = digit

    def record(slot):
        visited.append(slot)

    threads = case["num_threads"]
    held, replicas = np.zeros_like(case["x"]), np.zeros((threads, len(distribution.rs)), int)
    machine = MACHINE_OF[case["wave_size"]]
    kernel[1, threads](flat_indices(distribution), held, replicas, machine=machine)
    assert held.tolist() == case["x"]
    assert replicas.tolist() == (case["rs_index"] or [[]] * threads)
    # Upstream cannot sweep a dim that has no Y. Here every sweep ascends through the tile.
    assert visited == (case["sweep_slots"] or np.argsort(case["x"][0]).tolist())


@pytest.mark.parametrize("lanes", [32, 64])
def test_owners_and_elements_match_numpy(lanes):
    rng = np.random.default_rng(lanes)
    for _ in range(60):
        distribution = random_distribution(rng, lanes)
        flat = flat_indices(distribution)
        table = scatter(flat, distribution)
        thread = rng.integers(distribution.num_threads)
        assert [flat[x] for x in distribution.elements(thread)] == table[thread].tolist()
        element = tuple(rng.integers(distribution.lengths))
        expected = [(t, *divmod(t, lanes), slot) for t, slot in np.argwhere(table == flat[element])]
        assert distribution.owners(*element) == distribution.owners(element) == expected


def test_who_holds_an_element():
    tile = TileDistribution([], [[2, 4, 8], [8, 4]], [[1], [1, 2]], [[1], [2, 0]], [1, 2], [0, 1])
    assert list(map(str, tile.owners(5, 9))) == ["wave 0, lane 42, register 1"]
    twice = replace(
        tile,
        rs_lengths=[2],
        hs_lengthss=[[4, 2, 8], [8, 4]],
        ps_to_rhss_major=[[0, 1], [1, 2]],
        ps_to_rhss_minor=[[0, 1], [2, 0]],
    )
    assert [owner.wave for owner in twice.owners(5, 9)] == [0, 2]
    with pytest.raises(gs.CompileError, match=r"\(64, 32\) has no element \(5, 32\)"):
        tile.owners(5, 32)
    with pytest.raises(gs.CompileError, match="256 threads has no thread 256"):
        tile.elements(256)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rs_lengths": [2]}, r"rs_lengths\[0\], of length 2, is unused"),
        (
            {"ys_to_rhs_minor": [0, 2]},
            r"hs_lengthss\[0\]\[0\], of length 4, is used twice, by P1 and Y0; "
            r"hs_lengthss\[0\]\[1\], of length 2, is unused",
        ),
        ({"ys_to_rhs_minor": [1, 3]}, r"Y1 names hs_lengthss\[1\]\[3\].*does not exist"),
        ({"ys_to_rhs_minor": [1]}, r"\(1, 2\) and ys_to_rhs_minor \(1,\) differ in size"),
        ({"ps_to_rhss_minor": [[0], [0]]}, "differ in size"),
        (
            {"rs_lengths": [2], "ys_to_rhs_major": [0, 2], "ys_to_rhs_minor": [0, 2]},
            "only a P can own an R",
        ),
        ({"hs_lengthss": [[4, 0], [1, 16, 4]]}, r"hs_lengthss\[0\] \(4, 0\) must hold no number"),
        ({"hs_lengthss": [4, 2]}, r"hs_lengthss\[0\] must be a tuple"),
    ],
)
def test_an_encoding_that_does_not_fit_is_refused_by_name(changes, message):
    with pytest.raises(gs.CompileError, match=message):
        replace(rows_of(64), **changes)


@pytest.mark.parametrize(
    ("distribution", "threads", "message"),
    [
        (rows_of(64), 64, r"64 lanes \(hs_lengthss\[0\]\[0\] = 4 x .* = 16\), but .* has 32"),
        (rows_of(32, waves=2), 32, "needs 64 threads .*but the block has 32"),
        (rows_of(32, waves=2), 96, "needs 64 threads .*but the block has 96"),
        (TileDistribution([], [[2]], [], [], [1], [0]), 32, "has 0 P dims"),
    ],
)
def test_a_distribution_must_fit_the_launch(distribution, threads, message):
    @gs.kernel
    def kernel():
        ck_tile.get_partition_index(distribution)

    with pytest.raises(gs.CompileError, match=message):
        kernel[1, threads](machine="h100")
