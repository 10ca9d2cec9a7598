"""The arithmetic by which lines find their sets and slices."""

import numba
import numpy as np

from gpusim.timing.hashes import divided


def test_division_in_floats_is_exact_around_every_multiple():
    random = np.random.RandomState(0)
    counts = 1 + (random.randint(0, 1 << 26, 2000) >> random.randint(0, 26, 2000))
    lines = random.randint(0, 1 << 40, 2000) >> random.randint(0, 40, 2000)
    compiled = numba.njit(lambda number, count: divided(number, count))
    for line, count in zip(lines.tolist(), counts.tolist(), strict=True):
        multiple = line // count * count + count
        for number in (line, multiple - 1, multiple):
            assert compiled(number, count) == divmod(number, count)
