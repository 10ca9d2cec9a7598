"""`pytest tests/testing/test_catalog_goldens.py --update-golden` rewrites traces/golden/."""

import pytest

import gpusim as gs
from primitives import catalog
from tests.support import ROOT

FOLDER = ROOT / "traces" / "golden"
CASES = [
    (name, machine)
    for name, entry in catalog.ENTRIES.items()
    for machine in ("h100", "mi300x")
    if entry.runs_on(gs.load_machine(machine))
]


@pytest.mark.parametrize(("name", "machine"), CASES)
def test_an_entry_does_what_it_did(name, machine, request):
    entry = catalog.ENTRIES[name]
    case = entry.case(machine, **[*entry.variants, {}][0])
    run = case.run(record=[0], timing=False, check=False)
    assert case.mismatch() is None
    names = dict(zip(map(id, case.args), case.kernel.signature.parameters, strict=False))
    outputs = {names.get(id(a), f"output{n}"): a for n, (a, _) in enumerate(case.expected)}
    gs.testing.Golden(FOLDER, name, request.config.getoption("--update-golden"))(run, **outputs)


def test_no_file_is_left_over():
    assert {path.name for path in FOLDER.iterdir()} == {f"{n}.{m}.json" for n, m in CASES}
