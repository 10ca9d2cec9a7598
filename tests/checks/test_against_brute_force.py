"""The detector finds exactly the pairs of lines that the definition of a race gives."""

import random

import pytest

import gpusim as gs
from gpusim.checks import search
from gpusim.launch.recording import Request
from tests.checks.random_kernels import Execution, RandomKernel

ACCESSES = ["load", "load", "store", "store"]
MIXES = {
    "barriers": [*ACCESSES, "update", "barrier", "barrier", "sync_warp"],
    "warps": [*ACCESSES, "sync_warp", "sync_warp", "sync_warp"],
    "fences": [
        ["poll", "poll", "ticket"],
        ["fence", "fence", "sync_warp", "barrier"],
        ["fence", "sync_warp", "barrier"],
        ACCESSES,
        ["store"],
        ["fence", "sync_warp", "barrier"],
        ["fence", "fence", "sync_warp", "barrier"],
        ["signal", "ticket"],
    ],
    "everything": [*ACCESSES, "update", "fence", "fence", "ticket", "poll", "barrier", "sync_warp"],
    "copies": ["load", "store", "copy", "copy", "commit", "commit", "wait", "wait", "barrier"],
}
KERNELS, DRAWS = 8, 10


@pytest.fixture(autouse=True)
def without_traces(monkeypatch):
    """Recording the offending blocks would take most of the time."""
    monkeypatch.setattr(Request, "deliver", lambda *args: None)


def reported(kernel):
    """The count of each pair of lines."""
    try:
        kernel.launch(check=True)
    except gs.KernelError as error:
        assert {finding.kind for finding in error.findings} == {"race"}
        pairs = [frozenset(access.line for access in each.accesses) for each in error.findings]
        assert len(set(pairs)) == len(pairs)
        return {pair: each.count for pair, each in zip(pairs, error.findings, strict=True)}
    return {}


def verdicts(machine, mix, seed, kernels):
    rng = random.Random(f"{machine} {mix} {seed}")
    for _ in range(kernels):
        kernel = RandomKernel(rng, machine, MIXES[mix])
        for _ in range(DRAWS):
            kernel.draw_tables()
            execution, found = Execution(kernel), set(reported(kernel))
            races, lost = execution.races(), execution.lost_updates()
            assert races <= found <= races | lost, kernel.source
            assert bool(found) == bool(races | lost), kernel.source
            yield bool(found)


SETTINGS = [("h100", mix) for mix in MIXES] + [("mi300x", mix) for mix in MIXES if mix != "copies"]


@pytest.mark.parametrize(("machine", "mix"), SETTINGS)
def test_random_kernels(machine, mix):
    racy = sum(verdicts(machine, mix, 0, KERNELS))
    assert 0.1 < racy / (KERNELS * DRAWS) < 0.9


def test_the_verdict_is_the_same_when_room_runs_out_and_suspects_are_shared_among_runs(monkeypatch):
    monkeypatch.setattr(search, "FIRST_ROOM", 8)
    monkeypatch.setattr(search, "WORDS_AT_ONCE", 1)
    monkeypatch.setattr(search, "MOST_RUNS", 1024)
    assert any(list(verdicts("h100", "everything", 1, 4)))


@pytest.mark.parametrize("machine", ["h100", "mi300x"])
@pytest.mark.parametrize("mix", ["fences", "everything"])
def test_the_screen_clears_no_word_that_has_a_race(machine, mix, monkeypatch):
    monkeypatch.setattr(search, "FEWEST_SCREENED", 1)
    assert set(verdicts(machine, mix, 2, KERNELS)) == {False, True}


def suspect_everything(patch):
    conclude = search.Search.settle

    def settle(self, rerun):
        for each in self.watched:
            each.flags[:] = 0xFF
        self.sifting.state.has_suspects = 1
        return conclude(self, rerun)

    patch.setattr(search.Search, "settle", settle)


def dense_verdicts(machine, mix, seed, kernels):
    rng = random.Random(f"dense {machine} {mix} {seed}")
    for _ in range(kernels):
        kernel = RandomKernel(rng, machine, MIXES[mix])
        for _ in range(DRAWS):
            kernel.draw_dense_tables()
            sifted = reported(kernel)
            with pytest.MonkeyPatch.context() as patch:
                suspect_everything(patch)
                assert sifted == reported(kernel), kernel.source
            yield bool(sifted)


@pytest.mark.parametrize(("machine", "mix"), [s for s in SETTINGS if s[1] != "fences"])
def test_the_sieve_misses_no_race_among_whole_warps(machine, mix):
    assert set(dense_verdicts(machine, mix, 0, KERNELS // 2)) == {False, True}
