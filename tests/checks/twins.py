"""Buggy kernels, each of which is its own repaired twin when `fixed` is true.

Each takes `x`, which counts from 0, `y`, which is zeros, and a few zeroed `flags`. The comments
`# bug` and `# other` mark the lines that the finding must name; one line may have both.
"""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest

import gpusim as gs

SIZE = 1024
X = np.arange(SIZE, dtype=np.int32)
BOTH, NVIDIA, AMD = ("h100", "mi300x"), ("h100",), ("mi300x",)


@dataclass
class Twins:
    kernel: gs.Kernel
    kind: str
    grid: int
    block: int
    expected: object  # the start of `y` after the repaired twin
    says: str
    machines: tuple[str, ...]
    lines: set[int]

    def launch(self, machine, fixed, **options):
        self.x, self.y, self.flags = X.copy(), np.zeros_like(X), np.zeros(64, np.int32)
        launcher = self.kernel[self.grid, self.block]
        arrays = (self.x, self.y, self.flags)
        return launcher(*arrays, fixed, machine=machine, timing=False, max_steps=1 << 18, **options)

    def check_bug(self, machine):
        with pytest.raises(gs.KernelError) as caught:
            self.launch(machine, fixed=False)
        findings = caught.value.findings
        assert findings[0].kind == self.kind
        named = [f for f in findings if {access.line for access in f.accesses} == self.lines]
        assert len(named) == 1, caught.value
        assert self.says in named[0].message
        assert (self.x == X).all() and not self.y.any() and not self.flags.any()

    def check_repair(self, machine):
        self.launch(machine, fixed=True)
        expected = np.ravel(self.expected)
        np.testing.assert_array_equal(self.y[: expected.size], expected)


class Suite(list):
    def add(self, kind, grid, block, expected, says, machines=BOTH):
        def register(function):
            source, first = inspect.getsourcelines(function)
            marked = {
                n for n, text in enumerate(source, first) if "# bug" in text or "# other" in text
            }
            function.__annotations__["fixed"] = gs.Const
            twins = Twins(gs.kernel(function), kind, grid, block, expected, says, machines, marked)
            self.extend(pytest.param(twins, m, id=f"{function.__name__}-{m}") for m in machines)
            return twins

        return register


def global_thread():
    return gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
