"""Each catalog entry goes through Numba-CUDA to PTX, and that runs in the simulator."""

import numpy as np
import pytest

import gpusim as gs
from gpusim.cuda import backend
from gpusim.cuda.image import Image
from gpusim.cuda.instructions import Shape
from gpusim.foreign.module import from_texts
from gpusim.ir.ops import ARITHMETIC
from gpusim.launch.kernel import MAX_STEPS
from primitives import catalog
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
    job, function = launcher.prepare(case.args, {}, case.machine, MAX_STEPS)
    (kernel,) = from_texts([(backend.to_ptx(job, function), entry.name)]).values()

    image = Image(job)
    expected, gave_up = image.data.copy(), np.zeros(1, np.uint32)
    launcher.simulate(image.job_on(expected), function, check=False, timing=False)
    assert (expected != image.data).any()
    args = [*job.parameter_bits, gave_up]
    for parameter, offset in image.offsets.items():
        args[parameter] = image.data[offset:]
    threads = Shape(job.block, job.machine.warp_size).card_threads
    kernel[job.grid, threads](*args, shared_bytes=job.program.shared_bytes, timing=False)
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
    assert not gave_up[0]
