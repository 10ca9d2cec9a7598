// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#define KERNEL extern "C" __global__ void
#define GLOBAL_ID (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL 0xffffffffu

KERNEL reverse(const float* x, float* y, int n) {
    int i = GLOBAL_ID;
    if (i < n) y[n - 1 - i] = x[i];
}
KERNEL copy_pitched(const short* x, short* y, int width, int pitch) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (c < width) y[r * width + c] = x[r * pitch + c];
}
KERNEL join_fields(const float* a, const float* b, float* y) {
    int i = GLOBAL_ID;
    y[2 * i] = a[i];
    y[2 * i + 1] = b[i];
}
KERNEL gather_rows(const int* at, const float4* x, float4* y) {
    int i = GLOBAL_ID;
    y[i] = x[at[i / 16] * 16 + i % 16];
}
KERNEL scatter_indexed(const int* at, const float* x, float* y) { y[at[GLOBAL_ID]] = x[GLOBAL_ID]; }

KERNEL stencil7(const float* __restrict__ x, float* __restrict__ y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    int p = blockIdx.z, i = (p * n + r) * n + c;
    float sum = x[i];
    if (c > 0) sum += x[i - 1];
    if (c < n - 1) sum += x[i + 1];
    if (r > 0) sum += x[i - n];
    if (r < n - 1) sum += x[i + n];
    if (p > 0) sum += x[i - n * n];
    if (p < n - 1) sum += x[i + n * n];
    y[i] = sum;
}
KERNEL stencil_tiled(const float* x, float* y, int n) {
    __shared__ float s[18][18];
    int tx = threadIdx.x, ty = threadIdx.y, c = blockIdx.x * 16, r = blockIdx.y * 16;
    for (int k = ty * 16 + tx; k < 18 * 18; k += 256)
        s[k / 18][k % 18] = x[(r + k / 18) * (n + 2) + c + k % 18];
    __syncthreads();
    float sum = 0;
    for (int j = 0; j < 3; j++)
        for (int k = 0; k < 3; k++) sum += s[ty + j][tx + k];
    y[(r + ty) * n + c + tx] = sum;
}

KERNEL scan_two_levels(const int4* x, int4* y) {
    __shared__ int s[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int4 v = x[GLOBAL_ID];
    v.y += v.x, v.z += v.y, v.w += v.z;
    int sum = v.w;
    for (int d = 1; d < 32; d *= 2) {
        int u = __shfl_up_sync(ALL, sum, d);
        if (lane >= d) sum += u;
    }
    if (lane == 31) s[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        int total = lane < blockDim.x / 32 ? s[lane] : 0;
        for (int d = 1; d < 32; d *= 2) {
            int u = __shfl_up_sync(ALL, total, d);
            if (lane >= d) total += u;
        }
        s[lane] = total;
    }
    __syncthreads();
    int before = sum - v.w + (warp ? s[warp - 1] : 0);
    y[GLOBAL_ID] = make_int4(v.x + before, v.y + before, v.z + before, v.w + before);
}
KERNEL scan_ping_pong(const float* x, float* y) {
    __shared__ float s[2][512];
    int t = threadIdx.x, side = 0;
    s[0][t] = x[GLOBAL_ID];
    __syncthreads();
    for (int d = 1; d < blockDim.x; d *= 2, side ^= 1) {
        s[side ^ 1][t] = t >= d ? s[side][t] + s[side][t - d] : s[side][t];
        __syncthreads();
    }
    y[GLOBAL_ID] = s[side][t];
}

KERNEL histogram_bytes(const unsigned* x, unsigned* y, int n) {
    __shared__ unsigned s[4][64];
    s[threadIdx.x / 64][threadIdx.x % 64] = 0;
    __syncthreads();
    for (int i = GLOBAL_ID; i < n; i += gridDim.x * blockDim.x) {
        unsigned word = x[i];
        for (int k = 0; k < 4; k++) atomicAdd(&s[threadIdx.x / 64][word >> 6 * k & 63], 1);
    }
    __syncthreads();
    int t = threadIdx.x;
    if (t < 64) atomicAdd(y + t, s[0][t] + s[1][t] + s[2][t] + s[3][t]);
}
KERNEL histogram_of_values(const float* x, unsigned* y, int spread) {
    atomicAdd(y + ((int)x[GLOBAL_ID] + 8) * spread, 1);
}

KERNEL row_max_by_block(const float* x, float* y, int n) {
    __shared__ float s[128];
    int t = threadIdx.x;
    float most = -1e30f;
    for (int k = t; k < n; k += 128) most = fmaxf(most, x[blockIdx.x * n + k]);
    s[t] = most;
    __syncthreads();
    for (int d = 64; d > 0; d /= 2) {
        if (t < d) s[t] = fmaxf(s[t], s[t + d]);
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = s[0];
}
KERNEL matrix_vector(const float* a, const float* x, float* y, int n) {
    int row = GLOBAL_ID / 32, lane = threadIdx.x % 32;
    float sum = 0;
#pragma unroll 2
    for (int k = lane; k < n; k += 32) sum += a[row * n + k] * x[k];
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(ALL, sum, d);
    if (lane == 0) y[row] = sum;
}

KERNEL matmul_blocked(const float* a, const float* b, float* y, int n) {
    __shared__ float p[32][17], q[16][32];
    int tx = threadIdx.x, ty = threadIdx.y, c = blockIdx.x * 32 + tx, r = blockIdx.y * 32 + ty;
    float sum[2][2] = {};
    for (int first = 0; first < n; first += 16) {
        for (int j = 0; j < 32; j += 16) {
            p[ty + j][tx] = a[(r + j) * n + first + tx];
            q[ty][tx + j] = b[(first + ty) * n + c + j];
        }
        __syncthreads();
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 2; j++) sum[i][j] += p[ty + 16 * i][k] * q[k][tx + 16 * j];
        __syncthreads();
    }
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) y[(r + 16 * i) * n + c + 16 * j] = sum[i][j];
}

KERNEL euclid(const unsigned* x, unsigned* y) {
    unsigned a = x[GLOBAL_ID] + 1, b = GLOBAL_ID + 1;
    while (b) {
        unsigned rest = a % b;
        a = b, b = rest;
    }
    y[GLOBAL_ID] = a;
}
KERNEL ragged_sums(const int* lengths, const float* x, float* y, int n) {
    float sum = 0;
    int length = lengths[GLOBAL_ID];
#pragma unroll 1
    for (int k = 0; k < length; k++) sum += x[k * n + GLOBAL_ID];
    y[GLOBAL_ID] = sum;
}
