"""A launch that fails changes no byte, though stretches that repeat one word are not copied."""

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from gpusim.driver import memory

STRETCH = 64
VIEWS = {
    "whole": lambda x: x,
    "offset": lambda x: x[1:],
    "reversed": lambda x: x[::-1],
    "strided": lambda x: x[::3],
    "transposed": lambda x: x.reshape(5, -1).T,
    "overlapping": lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, writeable=True),
}


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(memory, "_STRETCH", STRETCH)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, ml_dtypes.bfloat16, np.float32, np.float64])
def test_every_byte_is_put_back(dtype, view):
    rng = np.random.default_rng(0)
    for word in (0, 1 << 63, (1 << 64) - 1, 0x7FF0_0001_7F80_0001):  # zeros of both signs, and NaNs
        data = np.full(STRETCH - 4, word, np.uint64).view(np.uint8)
        data[rng.integers(len(data), size=3)] ^= 0x80
        before, array = data.tobytes(), data.view(dtype)
        written = [VIEWS[view](array), array[10:]]
        with pytest.raises(KeyboardInterrupt), memory.undoing(written):
            for each in written:
                each[...] = 1
            raise KeyboardInterrupt
        assert data.tobytes() == before


def test_a_fault_leaves_a_blank_output_as_it_was():
    @gs.kernel
    def overrun(x):
        x[gs.block_idx.x * 32 + gs.thread_idx.x] = 1

    x = np.full(100, -0.0, np.float32)
    x[41] = 0.0
    before = x.tobytes()
    with pytest.raises(gs.KernelError, match="out-of-bounds"):
        overrun[4, 32](x)
    assert x.tobytes() == before
