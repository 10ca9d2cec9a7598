// Kernels that the timing model was developed against. Their cycles are in development.json.
#define KERNEL extern "C" __global__ void
#define GLOBAL_ID (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL 0xffffffffu

KERNEL fill(float* y) { y[GLOBAL_ID] = 1.0f; }
KERNEL copy_bytes(const unsigned char* x, unsigned char* y) { y[GLOBAL_ID] = x[GLOBAL_ID]; }
KERNEL copy_vec2(const float2* x, float2* y) { y[GLOBAL_ID] = x[GLOBAL_ID]; }
KERNEL copy_shifted(const float* x, float* y, int from, int to) {
    y[GLOBAL_ID + to] = x[GLOBAL_ID + from];
}
KERNEL copy_unrolled(const float* __restrict__ x, float* __restrict__ y) {
    int i = blockIdx.x * blockDim.x * 8 + threadIdx.x;
#pragma unroll
    for (int k = 0; k < 8; k++) y[i + k * blockDim.x] = x[i + k * blockDim.x];
}
KERNEL copy_chunks(const float* x, float* y) {
    int i = GLOBAL_ID * 8;
#pragma unroll
    for (int k = 0; k < 8; k++) y[i + k] = x[i + k];
}
KERNEL saxpy(const float* x, float* y, int n) {
    for (int i = GLOBAL_ID; i < n; i += gridDim.x * blockDim.x) y[i] += 2.0f * x[i];
}
KERNEL split_fields(const float* __restrict__ x, float* __restrict__ y, int n) {
    int i = GLOBAL_ID;
    for (int k = 0; k < 3; k++) y[k * n + i] = x[3 * i + k];
}

KERNEL scatter_strided(const float* x, float* y, int stride) { y[GLOBAL_ID * stride] = x[GLOBAL_ID]; }
KERNEL scatter_hashed(const float* x, float* y, unsigned mask) {
    y[GLOBAL_ID * 2654435761u & mask] = x[GLOBAL_ID];
}
KERNEL gather_indexed(const int* at, const float* x, float* y) { y[GLOBAL_ID] = x[at[GLOBAL_ID]]; }
KERNEL scatter_add(const int* at, const float* x, float* y) { atomicAdd(y + at[GLOBAL_ID], x[GLOBAL_ID]); }
KERNEL transpose_by_reads(const float* x, float* y, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    y[row * n + col] = x[col * n + row];
}

KERNEL stencil3(const float* x, float* y, int n) {
    int i = GLOBAL_ID;
    if (i > 0 && i < n - 1) y[i] = x[i - 1] + x[i] + x[i + 1];
}
KERNEL stencil5(const float* x, float* y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (c == 0 || r == 0 || c == n - 1 || r == n - 1) return;
    int i = r * n + c;
    y[i] = x[i - n] + x[i - 1] - 4 * x[i] + x[i + 1] + x[i + n];
}
KERNEL stencil_shared(const float* x, float* y) {
    __shared__ float s[256 + 8];
    int t = threadIdx.x, i = GLOBAL_ID;
    s[t] = x[i];
    if (t < 8) s[256 + t] = x[i + 256];
    __syncthreads();
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 9; k++) sum += s[t + k];
    y[i] = sum;
}
KERNEL blur(const float* x, float* y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
#pragma unroll
    for (int j = -2; j <= 2; j++)
#pragma unroll
        for (int k = -2; k <= 2; k++)
            sum += x[min(max(r + j, 0), n - 1) * n + min(max(c + k, 0), n - 1)];
    y[r * n + c] = sum;
}

KERNEL scan_doubling(const int* x, int* y) {
    __shared__ int s[256];
    int t = threadIdx.x;
    s[t] = x[GLOBAL_ID];
    __syncthreads();
#pragma unroll
    for (int d = 1; d < 256; d *= 2) {
        int v = t >= d ? s[t - d] : 0;
        __syncthreads();
        s[t] += v;
        __syncthreads();
    }
    y[GLOBAL_ID] = s[t];
}
KERNEL scan_shuffle(const int* x, int* y) {
    __shared__ int s[32];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5, v = x[GLOBAL_ID];
#pragma unroll
    for (int d = 1; d < 32; d *= 2) {
        int u = __shfl_up_sync(ALL, v, d);
        if (lane >= d) v += u;
    }
    if (lane == 31) s[warp] = v;
    __syncthreads();
    for (int w = 0; w < warp; w++) v += s[w];
    y[GLOBAL_ID] = v;
}
KERNEL scan_tree(const int* x, int* y) {
    __shared__ int s[512];
    int t = threadIdx.x, i = blockIdx.x * 512 + t;
    s[t] = x[i], s[t + 256] = x[i + 256];
    for (int d = 1; d <= blockDim.x; d *= 2) {
        __syncthreads();
        int k = (t + 1) * 2 * d - 1;
        if (k < 512) s[k] += s[k - d];
    }
    for (int d = blockDim.x / 2; d > 0; d /= 2) {
        __syncthreads();
        int k = (t + 1) * 2 * d - 1;
        if (k + d < 512) s[k + d] += s[k];
    }
    __syncthreads();
    y[i] = s[t], y[i + 256] = s[t + 256];
}
KERNEL sum_interleaved(const float* x, float* y) {
    __shared__ float s[256];
    unsigned t = threadIdx.x;
    s[t] = x[GLOBAL_ID];
    __syncthreads();
    for (unsigned d = 1; d < blockDim.x; d *= 2) {
        if (t % (2 * d) == 0) s[t] += s[t + d];
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = s[0];
}

KERNEL histogram_global(const int* x, int* y) { atomicAdd(y + x[GLOBAL_ID], 1); }
KERNEL histogram_shared(const int* x, int* y, int n) {
    __shared__ int s[256];
    s[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 1
    for (int i = GLOBAL_ID; i < n; i += gridDim.x * blockDim.x) atomicAdd(s + x[i], 1);
    __syncthreads();
    atomicAdd(y + threadIdx.x, s[threadIdx.x]);
}
KERNEL histogram_weighted(const int* x, float* y, int n) {
    __shared__ float s[256];
    s[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 1
    for (int i = GLOBAL_ID; i < n; i += gridDim.x * blockDim.x) atomicAdd(s + x[i], 0.5f);
    __syncthreads();
    atomicAdd(y + threadIdx.x, s[threadIdx.x]);
}
KERNEL compact(const int* x, int* y, int* count) {
    int v = x[GLOBAL_ID];
    if (v > 0) y[atomicAdd(count, 1)] = v;
}

KERNEL rows_by_thread(const float* x, float* y, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += x[GLOBAL_ID * n + k];
    y[GLOBAL_ID] = sum;
}
KERNEL rows_by_thread_rolled(const float* x, float* y, int n) {
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k < n; k++) sum += x[GLOBAL_ID * n + k];
    y[GLOBAL_ID] = sum;
}
KERNEL columns_by_thread(const float* x, float* y, int rows, int n) {
    float sum = 0;
    for (int k = 0; k < rows; k++) sum += x[k * n + GLOBAL_ID];
    y[GLOBAL_ID] = sum;
}
KERNEL rows_by_warp(const float* x, float* y, int n) {
    int row = GLOBAL_ID / 32, lane = threadIdx.x % 32;
    float sum = 0;
    for (int k = lane; k < n; k += 32) sum += x[row * n + k];
    for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(ALL, sum, d);
    if (lane == 0) y[row] = sum;
}
KERNEL softmax(const float* x, float* y, int n) {
    int first = GLOBAL_ID / 32 * n, lane = threadIdx.x % 32;
    float most = -1e30f, sum = 0;
#pragma unroll 1
    for (int k = lane; k < n; k += 32) most = fmaxf(most, x[first + k]);
    for (int d = 16; d > 0; d /= 2) most = fmaxf(most, __shfl_xor_sync(ALL, most, d));
#pragma unroll 1
    for (int k = lane; k < n; k += 32) sum += expf(x[first + k] - most);
    for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(ALL, sum, d);
#pragma unroll 1
    for (int k = lane; k < n; k += 32) y[first + k] = expf(x[first + k] - most) / sum;
}

KERNEL matmul_naive(const float* a, const float* b, float* y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[r * n + k] * b[k * n + c];
    y[r * n + c] = sum;
}
template <int T>
__device__ void matmul_tiled(const float* a, const float* b, float* y, int n) {
    __shared__ float p[T][T], q[T][T];
    int tx = threadIdx.x, ty = threadIdx.y, c = blockIdx.x * T + tx, r = blockIdx.y * T + ty;
    float sum = 0;
    for (int first = 0; first < n; first += T) {
        p[ty][tx] = a[r * n + first + tx];
        q[ty][tx] = b[(first + ty) * n + c];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < T; k++) sum += p[ty][k] * q[k][tx];
        __syncthreads();
    }
    y[r * n + c] = sum;
}
KERNEL matmul16(const float* a, const float* b, float* y, int n) { matmul_tiled<16>(a, b, y, n); }
KERNEL matmul32(const float* a, const float* b, float* y, int n) { matmul_tiled<32>(a, b, y, n); }

KERNEL collatz(int* y) {
    unsigned v = GLOBAL_ID % 65536 + 1, steps = 0;
    while (v != 1) v = v & 1 ? 3 * v + 1 : v / 2, steps++;
    y[GLOBAL_ID] = steps;
}
KERNEL uneven_loop(const int* x, float* y) {
    float v = 1;
    int trips = x[GLOBAL_ID];
#pragma unroll 1
    for (int k = 0; k < trips; k++) v = v * 0.5f + 1;
    y[GLOBAL_ID] = v;
}
KERNEL two_paths(const int* x, float* y, int trips) {
    float v = 1;
    int bits = x[GLOBAL_ID];
#pragma unroll 1
    for (int k = 0; k < trips; k++) {
        if (bits >> (k & 7) & 1) {
#pragma unroll
            for (int j = 0; j < 12; j++) v = v * 0.5f + 1;
        } else {
#pragma unroll
            for (int j = 0; j < 12; j++) v = v * v * 0.125f;
        }
    }
    y[GLOBAL_ID] = v;
}
KERNEL mandelbrot(int* y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y, k = 0;
    float p = 3.0f * c / n - 2, q = 3.0f * r / n - 1.5f, u = 0, v = 0;
    for (; k < 128 && u * u + v * v < 4; k++) {
        float w = u * u - v * v + p;
        v = 2 * u * v + q, u = w;
    }
    y[r * n + c] = k;
}
KERNEL binary_search(const int* keys, const int* sorted, int* y, int n) {
    int key = keys[GLOBAL_ID], low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    y[GLOBAL_ID] = low;
}
