"""The recorded launches, replayed. The limits are the errors of docs/accuracy.md, rounded up."""

from functools import cache
from itertools import combinations

import pytest

from tests.timing import recorded

# The mean error, that over long launches, the worst, and the mean error in instructions.
LIMITS = {
    "kernels": (0.028, 0.026, 0.12, 0.017),
    "rewritten": (0.028, 0.026, 0.12, 0.079),
    "catalog": (0.034, 0.041, 0.14, 0.075),
    "variants": (0.048, 0.059, 0.14, 0.118),
    "development": (0.048, 0.049, 0.42, 0.075),
    "unseen": (0.032, 0.036, 0.12, 0.067),
    "h200": (0.040, 0.036, 0.15, 0.017),
}


@cache
def results(name):
    return [recorded.replay(name, case) for case in recorded.cases(name)]


@pytest.mark.parametrize("name", recorded.SETS)
def test_the_error_has_not_grown(name):
    errors = recorded.summary(results(name))
    assert all(error <= limit for error, limit in zip(errors, LIMITS[name], strict=True)), errors


def job_of(case):
    """Variants of a kernel do one job, such as "transpose", and write an output of one size."""
    arrays = [arg["count"] for arg in case["args"] if arg.get("init") == "zeros"]
    job = case["kernel"].partition("_")[0].rstrip("0123456789")
    return job, max(arg.get("count", 0) for arg in case["args"]) if job == "sum" else arrays[:1]


@pytest.mark.parametrize("name", ["kernels", "rewritten", "development", "h200"])
def test_variants_that_differ_by_a_tenth_rank_as_on_the_card(name):
    launches = zip(map(job_of, recorded.cases(name)), results(name), strict=True)
    pairs = [
        (a, b)
        for (first, a), (second, b) in combinations(launches, 2)
        if first == second and max(a.card, b.card) > 1.1 * min(a.card, b.card)
    ]
    wrong = [(a.name, b.name) for a, b in pairs if (a.card < b.card) != (a.model < b.model)]
    assert len(pairs) > 20
    assert wrong == []
