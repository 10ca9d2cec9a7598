"""Every entry agrees with its NumPy reference, on each machine that can run it."""

import pytest

import gpusim as gs
from primitives import catalog

CASES = [
    pytest.param(entry, machine, settings, id=f"{entry.name}-{machine}-{number}")
    for entry in catalog.ENTRIES.values()
    for machine in ("h100", "mi300x")
    if entry.runs_on(gs.load_machine(machine))
    for number, settings in enumerate([{}, *entry.variants])
]


@pytest.mark.parametrize(("entry", "name", "settings"), CASES)
def test_an_entry_matches_its_reference(entry, name, settings):
    case = entry.case(name, **settings)
    assert case.mismatch() is not None
    assert case.run().cycles > 0
    assert case.mismatch() is None


def test_the_transpose_has_the_conflicts_that_an_h100_counts_and_padding_removes_them():
    plain, padded = (catalog.find("transpose").case(pitch=pitch).run() for pitch in (32, 33))
    assert (plain.counters.bank_conflicts, padded.counters.bank_conflicts) == (1_015_808, 0)
    assert padded.cycles < plain.cycles


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("transpos", {}, "did you mean transpose"),
        ("transpose", {"pich": 33}, "no parameter 'pich'; it has rows"),
        ("transpose", {"pitch": "wide"}, "pitch must be a whole number"),
        ("transpose", {"pitch": 31}, "at least the tile's 32"),
        ("transpose", {"rows": 0}, "rows must be at least 1"),
        ("transpose", {"rows": 10**9}, "elements is over"),
        ("transpose", {"dtype": "float"}, "dtype is one of"),
        ("block_sum", {"shuffles": "maybe"}, "true or false"),
    ],
)
def test_bad_settings_are_refused(name, settings, message):
    with pytest.raises(gs.LaunchError, match=message):
        catalog.find(name).case(**settings)
