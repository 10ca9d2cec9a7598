"""Random kernels against the same Python run thread by thread."""

import numpy as np
import pytest

import gpusim as gs
from tests.lang.generated import generate


@pytest.mark.parametrize("seed", range(100))
def test_a_kernel_means_what_python_means_in_each_thread(seed):
    case = generate(seed)
    for machine in map(gs.load_machine, ("h100", "mi300x")):
        arguments = case.arguments()
        case.kernel[case.grid, case.block](*arguments, machine=machine, timing=seed % 4 == 0)
        for actual, expected in zip(arguments, case.reference(machine.warp_size), strict=True):
            np.testing.assert_array_equal(actual, expected, err_msg=case.source)
