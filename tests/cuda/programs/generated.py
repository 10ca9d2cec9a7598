"""Random kernels with nested divergent control flow, shuffles and votes. Odd seeds have 64 lanes.

With no arguments it launches those that were recorded, whose sources are kept so that the generator
is free to change. `FIRST COUNT` launches new ones instead, and `FIRST COUNT keep` then keeps them.
"""

import json
import lzma
import sys

from tests.lang.generated import Generated, generate
from tests.support import ROOT

KEPT = ROOT / "traces" / "h100" / "crosscheck_generated_sources.json.xz"

if sys.argv[1:]:
    first, count = map(int, sys.argv[1:3])
    cases = list(map(generate, range(first, first + count)))
else:
    cases = [Generated(*fields) for fields in json.loads(lzma.decompress(KEPT.read_bytes()))]
if "keep" in sys.argv:
    fields = [(case.seed, case.source, case.grid, case.block) for case in cases]
    KEPT.write_bytes(lzma.compress(json.dumps(fields).encode()))
for case in cases:
    machine = ("h100", "mi300x")[case.seed % 2]
    launcher = case.kernel[case.grid, case.block]
    launcher(*case.arguments(), machine=machine, check=False, timing=False)
