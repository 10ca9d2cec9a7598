import numpy as np
import pytest

import gpusim as gs
from primitives import ck
from tests.primitives.ck.support import for_each, results


@for_each(results("space_filling_curve"))
def test_curve_matches_upstream(case):
    curve = ck.SpaceFillingCurve(
        case["lengths"], case["dim_access_order"], case["scalars_per_access"], case["snake"]
    )
    steps = [list(curve.get_forward_step(access)) for access in range(curve.num_access - 1)]
    assert curve.num_access == case["num_access"]
    assert [list(index) for index in curve] == case["indices"]
    assert steps == case["forward_steps"]
    assert list(curve.reset_step) == case["reset_step"]


def test_a_snake_covers_its_box_in_steps_of_one_access():
    rng = np.random.default_rng(0)
    for _ in range(100):
        rank = rng.integers(1, 5)
        counts, scalars = rng.integers(1, 4, (2, rank))
        curve = ck.SpaceFillingCurve(counts * scalars, rng.permutation(rank), scalars)
        places = np.array(list(curve)) / scalars
        assert sorted(map(tuple, places)) == list(np.ndindex(*counts))
        assert (np.abs(np.diff(places, axis=0)).sum(axis=1) == 1).all()


@gs.kernel
def find_places(cluster, places):
    for dim, place in enumerate(cluster.calculate_bottom_index(gs.thread_idx.x)):
        places[gs.thread_idx.x, dim] = place


@for_each(results("cluster_descriptor"))
def test_cluster_matches_upstream(case):
    cluster = ck.make_cluster_descriptor(case["lengths"], case["arrange_order"])
    threads = cluster.element_size
    places = np.full((threads, len(case["lengths"])), -1, np.int32)
    find_places[1, threads](cluster, places)
    on_host = [list(cluster.calculate_bottom_index(thread)) for thread in range(threads)]
    assert places.tolist() == on_host == case["cluster_index"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((4, 6), None, (1, 4)), "in dim 1, 6 is not a multiple of 4"),
        (((4, 6), (1, 1)), r"dim_access_order \(1, 1\) must list each of the 2 dims once"),
        (((4, 0),), r"\(4, 0\) must hold no number below 1"),
    ],
)
def test_curve_refusals(arguments, message):
    with pytest.raises(gs.CompileError, match=message):
        ck.SpaceFillingCurve(*arguments)
