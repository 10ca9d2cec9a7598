"""The recorded launches, replayed. The limits are the errors of docs/accuracy.md, rounded up."""

from functools import cache
from itertools import combinations

import pytest

from tests.timing import recorded

# The mean error, that over long launches, the worst, and the mean error in instructions.
LIMITS = {
    "kernels": (0.033, 0.030, 0.16, 0.025),
    "rewritten": (0.033, 0.030, 0.16, 0.085),
    "catalog": (0.048, 0.062, 0.30, 0.11),
    "development": (0.064, 0.064, 0.68, 0.08),
    "unseen": (0.081, 0.108, 0.63, 0.08),
}


@cache
def results(name):
    return [recorded.replay(name, case) for case in recorded.cases(name)]


@pytest.mark.parametrize("name", recorded.SETS)
def test_the_error_has_not_grown(name):
    errors = recorded.summary(results(name))
    assert all(error <= limit for error, limit in zip(errors, LIMITS[name], strict=True)), errors


def family(case):
    """Variants of a kernel do one job, such as "transpose", and write an output of one size."""
    arrays = [arg["count"] for arg in case["args"] if arg.get("init") == "zeros"]
    job = case["kernel"].partition("_")[0].rstrip("0123456789")
    return job, max(arg.get("count", 0) for arg in case["args"]) if job == "sum" else arrays[0]


@pytest.mark.parametrize("name", ["kernels", "rewritten", "development"])
def test_variants_that_differ_by_a_tenth_rank_as_on_the_card(name):
    launches = zip(map(family, recorded.cases(name)), results(name), strict=True)
    pairs = [
        (a, b)
        for (first, a), (second, b) in combinations(launches, 2)
        if first == second and max(a.card, b.card) > 1.1 * min(a.card, b.card)
    ]
    wrong = [(a.name, b.name) for a, b in pairs if (a.card < b.card) != (a.model < b.model)]
    print(len(pairs), "pairs")
    assert len(pairs) > 20
    assert wrong == []
