"""Random kernels with nested divergent control flow, shuffles and votes.

Arguments: the first seed and the number of kernels. Odd seeds run at 64 lanes.
"""

import sys

from tests.lang.generated import generate

first, count = map(int, sys.argv[1:] or (0, 320))
for seed in range(first, first + count):
    case, machine = generate(seed), ("h100", "mi300x")[seed % 2]
    case.kernel[case.grid, case.block](*case.arguments(), machine=machine, timing=False)
