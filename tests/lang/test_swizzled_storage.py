"""`gs.shared(..., swizzle=)` moves elements under every view, and changes no value."""

import numpy as np
import pytest

import gpusim as gs


@gs.kernel
def through(src, dst, swizzle, start: gs.Const):
    t, words = gs.thread_idx.x, gs.shared(200, np.uint32, swizzle=swizzle)
    for j in range(4):
        if t + 64 * j < 200:
            words[t + 64 * j] = src[t + 64 * j]
    gs.barrier()
    view = gs.Tensor(words[start:], dst.size, 0, dst.dtype)
    for j in range(dst.size // 64):
        dst[t + 64 * j] = view[63 - t + 64 * j]


@pytest.mark.parametrize("swizzle", [(3, 1, 4), (1, 2, -3), (2, 2, 2), (0, 0, 0)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_views_of_other_types_and_offsets_see_the_same_bytes(swizzle, dtype):
    src = np.random.default_rng(0).integers(0, 1 << 32, 200, np.uint32)
    dst = np.zeros(512 // np.dtype(dtype).itemsize, dtype)
    through[1, 64](src, dst, gs.Swizzle(*swizzle), 70, timing=False)
    expected = src[70:198].view(dtype).reshape(-1, 64)[:, ::-1].ravel()
    np.testing.assert_array_equal(dst, expected)


def test_misalignment_is_still_found_and_a_vector_may_not_be_parted():
    src, dst = np.zeros(200, np.uint32), np.zeros(64, np.uint64)
    with pytest.raises(gs.KernelError, match="misaligned"):
        through[1, 64](src, dst, gs.Swizzle(3, 1, 4), 71)
    with pytest.raises(gs.CompileError, match=r"keeps only 4 bytes of words together.* 8 at a"):
        through[1, 64](src, dst, gs.Swizzle(3, 0, 5), 70)
    with pytest.raises(gs.CompileError, match=r"swizzle takes a gs\.Swizzle"):
        through[1, 64](src, dst, (3, 1, 4), 70)


def test_a_finding_names_the_element_that_the_kernel_wrote():
    @gs.kernel
    def racy(out):
        tile = gs.shared((32, 32), np.int32, swizzle=gs.Swizzle(5, 0, 5))
        tile[3, 4] = gs.thread_idx.x

    with pytest.raises(gs.KernelError, match=r"tile\[3, 4\]"):
        racy[1, 64](np.zeros(1))
