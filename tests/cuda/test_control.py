"""Random control flow goes through the back end, and the simulator runs the PTX.

That reports a vote or a shuffle whose mask names a thread that does not come to it.
"""

import numpy as np
import pytest

import gpusim as gs
from tests.cuda.cards import needs_compiler, through_ptx
from tests.cuda.programs import divergence
from tests.lang.generated import generate

pytestmark = needs_compiler


@pytest.mark.parametrize("seed", range(5))
def test_generated_kernels_give_the_same_bytes(seed, machine):
    case = generate(seed)
    launcher = case.kernel[case.grid, case.block]
    image, expected = through_ptx(launcher, case.arguments(), gs.load_machine(machine), False)
    np.testing.assert_array_equal(image.data, expected)


@pytest.mark.parametrize("seed", range(0, 24, 2))
def test_branches_around_accesses_give_the_same_bytes(seed):
    kernel, threads, args = divergence.launch_of(seed)
    image, expected = through_ptx(kernel[1, threads], args, gs.load_machine("h100"))
    np.testing.assert_array_equal(image.data, expected)
