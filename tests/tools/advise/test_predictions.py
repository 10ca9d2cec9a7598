"""What is predicted for CUDA C++ comes true once the source is changed."""

import numpy as np

import gpusim as gs
from tests.foreign.support import needs_nvcc

SOURCE = """
__global__ void turn(float* x) {
    __shared__ float tile[32][32 + PAD];
    float* flat = &tile[0][0];
    int along = threadIdx.y * (32 + PAD) + threadIdx.x;
    int down = threadIdx.x * (32 + PAD) + threadIdx.y;
    flat[AT(along)] = x[threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    x[threadIdx.y * 32 + threadIdx.x] = flat[AT(down)];
}
"""


@needs_nvcc
def test_a_padding_and_a_swizzle_for_a_transpose(tmp_path):
    path, x = tmp_path / "turn.cu", np.zeros((32, 32), np.float32)
    path.write_text(SOURCE, encoding="utf-8")

    def turn(pad, at):
        return gs.load_cuda(path, defines={"PAD": pad, "AT(i)": f"({at})"})["turn"]

    advice, swizzled = gs.advise(turn(0, "i"), 1, (32, 32), x), "i ^ ((i >> 5) & 31)"
    assert advice.notes[0] == (
        f"tile has {32 * 31} conflicts in the recorded blocks, and would have 0 with rows of 32 "
        f"elements padded by 1, or 0 with element i kept at {swizzled}."
    )
    assert (advice.edits, advice.after) == ((), advice.before)
    for kernel in (turn(1, "i"), turn(0, swizzled)):
        assert kernel[1, (32, 32)](x).counters.bank_conflicts == 0
