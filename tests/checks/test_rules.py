"""A bit that is called defined is the same whatever the undefined bits hold."""

import itertools

import numpy as np
import pytest

import gpusim as gs

EXPRESSIONS = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "multiply and add": lambda a, b: a * 24 + b,
    "left": lambda a, b: a << (b & 15),
    "right": lambda a, b: a >> (b & 15),
    "signed right": lambda a, b: a.view(np.int32) >> 9,
    "widen": lambda a, b: a.view(np.int32).astype(np.int64) >> 20,
    "long right": lambda a, b: gs.pack((a, b), np.uint64) >> 24,
    "narrow": lambda a, b: a.astype(np.int8).astype(np.int32),
    "equal": lambda a, b: (a & 0xFFFF) == (b & 0xFFFF),
    "less": lambda a, b: a < b,
    "select": lambda a, b: gs.select(a & 1 == 1, b, b >> 8),
    "permute": lambda a, b: gs.nvidia.prmt(a, b, 0xB7C0),
}


@gs.kernel
def one_bit(given, written, out, expression):
    """Thread t puts out bit t of the result, from eight bytes of which only some are written."""
    t, scratch = gs.thread_idx.x, gs.shared(8, np.uint8)
    if t < 8 and written[t]:
        scratch[t] = given[gs.block_idx.x, t]
    gs.barrier()
    result = expression(*gs.Tensor(scratch, 2, dtype=np.uint32).load(0, 2)).astype(np.uint32)
    if out[gs.block_idx.x, t] == 0:
        out[gs.block_idx.x, t] = result >> t & 1


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_every_bit_that_can_vary_is_reported(name):
    rng, expression = np.random.default_rng(0), EXPRESSIONS[name]
    for junk in ([0], [1], [3], [4], [7], [1, 5], [0, 7]):
        given = np.tile(rng.choice([0, 1, 0x80, 0xFF, 0x35], 8).astype(np.uint8), (256, 1))
        fillings = itertools.product([0, 1, 0x35, 0x80, 0xFF], repeat=len(junk))
        given[:, junk] = [*fillings, *rng.integers(0, 256, (256 - 5 ** len(junk), len(junk)))]
        bits = np.zeros((256, 32), np.uint32)
        one_bit[256, 32](given, np.ones(8, bool), bits, expression, timing=False)
        varies = bits.min(axis=0) != bits.max(axis=0)
        if varies.any():
            written, skipped = ~np.isin(range(8), junk), (~varies).astype(np.uint32)[None]
            with pytest.raises(gs.KernelError) as caught:
                one_bit[1, 32](given[:1], written, skipped, expression, timing=False)
            assert caught.value.findings[0].count == varies.sum()
