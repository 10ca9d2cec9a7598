"""Random control flow around accesses that never repeat an address, and few lane operations.

Most of it becomes the card's own branches, so the counters show whether those reunite lanes where
the simulator does. Every value that is loaded reaches the output.
"""

import random

import numpy as np

import gpusim as gs
from tests.lang.generated import define

KERNELS, WIDTH = 80, 256

ACCESSES = (
    "v += x[k % 256]",
    "v += x[(k + v) % 256]",
    "v += tile[k % 256]",
    "out[t, k % 8] = v",
    "gs.atomic_add(sums, k % 256, v)",
)
LANE_OPERATIONS = ("v += gs.ballot(v % 3 == 0).bit_count().astype(np.int32)",)


class Writer:
    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.actions = ACCESSES + LANE_OPERATIONS * (seed % 4 == 0)

    def line(self, indent, text):
        self.lines.append("    " * indent + text)

    def condition(self):
        modulus, other = self.random.sample((2, 3, 5, 7), 2)
        simple = f"{self.random.choice(('v', 'v', 't', 'n + k'))} % {modulus} == 1"
        loaded = f"x[(k + {len(self.lines) + 1}) % 256] % {other} > 0"
        return self.random.choice(
            (simple, simple, f"{simple} or {loaded}", f"{simple} and {loaded}")
        )

    def block(self, indent, depth, in_loop):
        for _ in range(self.random.randint(1, 3)):
            roll = self.random.random() if depth else 1
            if roll < 0.3:
                self.branch(indent, depth, in_loop)
            elif roll < 0.55:
                trips = self.random.choice(("n", "t % 4", "v % 4", "v % 4"))
                self.line(indent, f"for _ in range({trips}):")
                self.block(indent + 1, depth - 1, True)
            self.line(indent, "k = (k * 5 + 3) % 4093")
            self.line(indent, self.random.choice(self.actions))

    def branch(self, indent, depth, in_loop):
        self.line(indent, f"if {self.condition()}:")
        self.block(indent + 1, depth - 1, in_loop)
        if self.random.random() < 0.5:
            leave = self.random.choice(("return", *["break", "continue"] * 2 * in_loop))
            if leave == "return":
                self.line(indent + 1, "out[t, 8] = v")
            self.line(indent + 1, leave)
        elif self.random.random() < 0.5:
            self.line(indent, "else:")
            self.block(indent + 1, depth - 1, in_loop)

    def source(self):
        self.line(0, "def generated(x, out, sums, n):")
        self.line(1, "t, tile = gs.thread_idx.x, gs.shared(256, np.int32)")
        self.line(1, "for i in gs.loop(t, 256, gs.block_dim.x):")
        self.line(2, "tile[i] = i * i")
        self.line(1, "gs.barrier()")
        self.line(1, "k, v = t, x[t]")
        self.block(1, 3, False)
        self.line(1, "out[t, 9] = v")
        return "\n".join(self.lines) + "\n"


def launch_of(seed):
    """The kernel, its block and its arguments."""
    threads = (64, 80)[seed % 3 == 0]
    x = np.random.default_rng(seed).integers(0, 1000, WIDTH, np.int32)
    args = x, np.zeros((threads, 10), np.int32), np.zeros(WIDTH, np.int32), 3
    return gs.kernel(define(Writer(seed).source(), f"divergence {seed}", gs=gs)), threads, args


if __name__ == "__main__":
    for kernel, threads, args in map(launch_of, range(KERNELS)):
        kernel[1, threads](*args, timing=False)
