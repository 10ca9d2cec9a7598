"""The detector finds exactly the pairs of lines that the definition of a race gives."""

import random

import pytest

import gpusim as gs
from tests.checks.random_kernels import Execution, RandomKernel

ACCESSES = ["load", "load", "store", "store"]
MIXES = {
    "barriers": [*ACCESSES, "update", "barrier", "barrier", "sync_warp"],
    "warps": [*ACCESSES, "sync_warp", "sync_warp", "sync_warp"],
    "fences": [*ACCESSES, *["fence"] * 4, "signal", "signal", "ticket", "poll", "poll", "barrier"],
    "everything": [*ACCESSES, "update", "fence", "fence", "ticket", "poll", "barrier", "sync_warp"],
    "copies": ["load", "store", "copy", "copy", "commit", "commit", "wait", "wait", "barrier"],
}
KERNELS, DRAWS = 12, 10


def reported(kernel):
    try:
        kernel.launch(check=True)
    except gs.KernelError as error:
        assert {finding.kind for finding in error.findings} == {"race"}
        pairs = [frozenset(access.line for access in each.accesses) for each in error.findings]
        assert len(set(pairs)) == len(pairs)
        return set(pairs)
    return set()


def verdicts(machine, mix, seed, kernels):
    rng = random.Random(f"{machine} {mix} {seed}")
    for _ in range(kernels):
        kernel = RandomKernel(rng, machine, MIXES[mix])
        for _ in range(DRAWS):
            kernel.draw_tables()
            execution, found = Execution(kernel), reported(kernel)
            races, lost = execution.races(), execution.lost_updates()
            assert races <= found <= races | lost, kernel.source
            assert bool(found) == bool(races | lost), kernel.source
            yield bool(found)


@pytest.mark.parametrize(
    ("machine", "mix"),
    [("h100", mix) for mix in MIXES] + [("mi300x", mix) for mix in MIXES if mix != "copies"],
)
def test_random_kernels(machine, mix):
    racy = sum(verdicts(machine, mix, 0, KERNELS))
    assert 0.1 < racy / (KERNELS * DRAWS) < 0.9
