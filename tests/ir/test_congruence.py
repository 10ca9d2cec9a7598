import numpy as np
import pytest

import gpusim as gs
from gpusim.ir.congruence import congruence


def known(x):
    return congruence(x.value)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (lambda t, n: t, (1, 0)),
        (lambda t, n: t * 12 + 5, (12, 5)),
        (lambda t, n: (t * 4 - 1) * (t * 2), (2, 0)),
        (lambda t, n: (t * 6).astype(np.int64) + n, (2, 0)),
        (lambda t, n: (t * 12).astype(np.int8).astype(np.int32), (1, 0)),
    ],
)
def test_arithmetic(expression, expected):
    @gs.kernel
    def kernel(n):
        assert known(expression(gs.thread_idx.x, n)) == expected

    kernel[1, 32](40)


@pytest.mark.parametrize(("step", "multiple"), [(64, 8), (12, 4), (3, 1)])
def test_a_loop_keeps_what_divides_the_start_and_every_step(step, multiple):
    @gs.kernel
    def kernel(out):
        first = second = gs.thread_idx.x * 8
        for index in gs.loop(8, 200, step):
            out[0], out[1] = known(index)[0], known(second)[0]
            first, second = first + step, first  # the step reaches `second` a trip later

    out = np.zeros(2, np.int32)
    kernel[1, 32](out)
    assert out.tolist() == [multiple, multiple]
