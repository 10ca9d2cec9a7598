// What the kernels beside this file share. Their cycles are in ../development.json.
#include <cuda_fp16.h>
#include <float.h>
#include <stdint.h>

#define KERNEL extern "C" __global__ void
#define GLOBAL_ID (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL 0xffffffffu

template <typename T>
__device__ __forceinline__ T warp_sum(T v) {
#pragma unroll
    for (int offset = 16; offset > 0; offset >>= 1) v += __shfl_xor_sync(ALL, v, offset);
    return v;
}

__device__ float block_sum(float v) {
    __shared__ float partial[32];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    v = warp_sum(v);
    __syncthreads();
    if (lane == 0) partial[warp] = v;
    __syncthreads();
    return warp_sum(lane < (blockDim.x >> 5) ? partial[lane] : 0.0f);
}
