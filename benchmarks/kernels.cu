// The three benchmark kernels in CUDA C++.

__global__ void copy(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i];
}

__global__ void transpose(const float* x, float* y, int n) {
    __shared__ float tile[32][32];
    int tx = threadIdx.x, ty = threadIdx.y, column = blockIdx.x * 32, row = blockIdx.y * 32;
    for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = x[(row + ty + j) * n + column + tx];
    __syncthreads();
    for (int j = 0; j < 32; j += 8) y[(column + ty + j) * n + row + tx] = tile[tx][ty + j];
}

__global__ void tree_sum(const float* x, float* y, int n) {
    __shared__ float partial[256];
    int t = threadIdx.x;
    partial[t] = x[blockIdx.x * 256 + t];
    __syncthreads();
    for (int distance = 128; distance > 0; distance /= 2) {
        if (t < distance) partial[t] += partial[t + distance];
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = partial[0];
}
