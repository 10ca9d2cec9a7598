"""A swizzled layout takes shortcuts on a run-time offset. They must not change its values."""

import random

import numpy as np
import pytest

import gpusim as gs


@pytest.mark.parametrize("seed", range(40))
def test_constant_steps_from_a_run_time_offset(seed):
    rng = random.Random(seed)
    bits = rng.randint(1, 3)
    base, shift = rng.randint(0, 3), rng.choice([1, -1]) * rng.randint(bits, 4)
    scales = [1, 2, 3, 4, 8, 12, 16, 64, 128]
    threads = gs.Layout((4, 2, 4), [rng.choice(scales) for _ in range(3)])
    steps = gs.Layout((4, 4), [rng.choice(scales) for _ in range(2)])
    left, mask = rng.randint(0, 2), rng.choice([-1, -1, 0x1DB])

    def start(t):
        return threads(t) << left & mask

    @gs.kernel
    def kernel(out):
        t = gs.thread_idx.x
        layout = gs.SwizzledLayout(gs.Swizzle(bits, base, shift), start(t), steps)
        for i in range(steps.size):
            out[t, i] = layout(i)

    out = np.zeros((32, 16), np.int32)
    kernel[1, 32](out, timing=False)
    plain = np.array([[start(t) + steps(i) for i in range(16)] for t in range(32)])
    source, target = (base + shift, base) if shift > 0 else (base, base - shift)
    np.testing.assert_array_equal(out, plain ^ (plain >> source) % 2**bits << target)
