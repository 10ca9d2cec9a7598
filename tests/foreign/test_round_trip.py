"""Each catalog entry goes through Numba-CUDA to PTX, and that runs in the simulator."""

import numpy as np
import pytest

import gpusim as gs
from gpusim.ir.ops import ARITHMETIC
from primitives import catalog
from tests.cuda.cards import through_ptx
from tests.foreign.support import needs_numba_cuda

CASES = [
    pytest.param(entry, machine, id=f"{entry.name}-{machine}")
    for entry in catalog.ENTRIES.values()
    for machine in ("h100", "mi300x")
    if entry.runs_on(gs.load_machine(machine))
]


@needs_numba_cuda
@pytest.mark.parametrize(("entry", "machine"), CASES)
def test_an_entrys_ptx_gives_the_same_bytes(entry, machine):
    case = entry.case(machine, **next(iter(entry.variants), {}))
    launcher = case.kernel[case.grid, case.block]
    image, expected = through_ptx(launcher, case.args, case.machine)
    job = image.job
    # The card's exp or rsqrt may differ from ours in the last places.
    rows = (ARITHMETIC.get(each.op) for each in job.program.instructions)
    if any(row and row.approximate for row in rows):
        for array in job.arrays:
            ours, theirs = (
                image.view(array, data).astype(float) for data in (expected, image.data)
            )
            np.testing.assert_allclose(theirs, ours, case.tolerance, case.tolerance)
    else:
        np.testing.assert_array_equal(image.data, expected)
