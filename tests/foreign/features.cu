// Kernels as people write them, for test_cuda.py. NVRTC can compile them too.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/std/cassert>

namespace cg = cooperative_groups;

#define ID (blockIdx.x * blockDim.x + threadIdx.x)

namespace demo {
template <typename T, int Factor>
__global__ void scale(const T* __restrict__ x, T* y, int n) {
    if (ID < n) y[ID] = x[ID] * Factor;
}
}  // namespace demo

struct Affine {
    const float* x;
    short shift;
    double factor;
    float weights[3];
};

__global__ void affine(Affine a, float* y, __half last) {
    y[ID] = a.x[ID + a.shift] * a.factor + a.weights[ID % 3] + __half2float(last);
}

struct Table {
    int* rows[2];
    int values[4];
};

__device__ __noinline__ void fill(const Table* table, int i) { table->rows[i & 1][i / 2] = table->values[i]; }
__global__ void by_address(const __grid_constant__ Table table) { fill(&table, ID); }

__constant__ float coefficients[4] = {1, 2, 3, 4};
__device__ int launches;

extern "C" __global__ void polynomial(float* y) {
    float total = 0;
    for (float c : coefficients) total = total * y[ID] + c;
    y[ID] = total;
    if (ID == 0) ++launches;
}

__global__ void reverse(int* data) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = data[ID];
    __syncthreads();
    data[ID] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void sort_rows(int* data, int n) {
    int own[16];
    for (int i = 0; i < n; ++i) {
        int at = i, value = data[ID * n + i];
        for (; at > 0 && own[at - 1] > value; --at) own[at] = own[at - 1];
        own[at] = value;
    }
    for (int i = 0; i < n; ++i) data[ID * n + i] = own[i];
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ void count_down(int n, int* total);
__device__ __noinline__ void count_odd(int n, int* total) {
    int below = 0;
    count_down(n - 1, &below);
    *total = 2 * below + 1;
}
__device__ __noinline__ void count_down(int n, int* total) {
    if (n > 0) count_odd(n, total);
    *total += n;
}

__global__ void recursive(int* x, int* y) {
    int total = 0;
    count_down(y[ID], &total);
    x[ID] = fibonacci(x[ID]);
    y[ID] = total;
}

struct Shape {
    __device__ virtual int area() const = 0;
};
struct Square : Shape {
    int side;
    __device__ int area() const override { return side * side; }
};
struct Strip : Shape {
    int length;
    __device__ int area() const override { return length; }
};
__device__ __noinline__ int measure(const Shape* shape) { return shape->area(); }

__global__ void virtual_calls(int* y) {
    Square square;
    Strip strip;
    square.side = strip.length = ID;
    y[ID] = measure(ID % 2 ? static_cast<Shape*>(&square) : &strip);
}

template <typename T>
__global__ void library(const T* x, T* y) {
    T v = x[ID], *out = y + 12 * ID;
    T results[] = {exp(v / 8), log(fabs(v)), sin(v), tan(v * 1048576), pow(fabs(v), T(1.5)), atan2(v, T(2)),
                   tanh(v), cbrt(v), fmod(v, T(0.75)), round(v), rsqrt(fabs(v)), erf(v / 16)};
    for (T result : results) *out++ = result;
}
template __global__ void library<float>(const float*, float*);
template __global__ void library<double>(const double*, double*);

__global__ void halves(__half2* x, __nv_bfloat16* y) {
    x[ID] = __hmax2(__hfma2(x[ID], x[ID], __float2half2_rn(1)), __floats2half2_rn(3, 0));
    atomicAdd(y, __float2bfloat16(__low2float(x[ID]) > 4));
}

__global__ void grid_sum(const int* x, int* partial, int* y) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    int v = x[ID];
    for (int d = 8; d; d /= 2) v += tile.shfl_down(v, d);
    if (tile.thread_rank() == 0) partial[ID / 16] = v;
    cg::this_grid().sync();
    v = 0;
    for (int i = 0; i < gridDim.x * blockDim.x / 16; ++i) v += partial[i];
    y[ID] = v;
}

__global__ void locked(int* lock, volatile int* total) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *total += 1;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float total = 0;
    for (int at = 0; at < n; at += 16) {
        left[y][x] = a[row * n + at + x];
        right[y][x] = b[(at + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; ++k) total += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = total;
}

__global__ void speak(float v, long long big) {
    printf("%u: %s %5.2f%% %lld %#x %c\n", threadIdx.x, threadIdx.x ? "odd" : "even", v, big, 255, 'z');
}

__global__ void insist(int n) {
    assert(threadIdx.x < n);
}

__device__ float neighbour(const float* tile) {
    return tile[threadIdx.x ^ 32];
}

__global__ void unsynchronised(float* y) {
    __shared__ float tile[64];
    tile[threadIdx.x] = y[ID];
    y[ID] = neighbour(tile);
}

#define SIDE 4
__global__ void overrun(float* y) {
    __shared__ float padded[SIDE][SIDE + 1], other[SIDE];
    other[threadIdx.x % SIDE] = padded[threadIdx.x][2] = 1;
    __syncthreads();
    y[ID] = padded[ID][ID] + other[ID];
}

__global__ void columns(float* y) {
    __shared__ float tile[32 * 32];
    tile[32 * threadIdx.x] = y[ID];
    __syncwarp();
    y[ID] = tile[32 * (31 - threadIdx.x)];
}

__global__ void wide_division(const unsigned long long* x, unsigned long long* y) {
    unsigned __int128 product = (unsigned __int128)x[2 * ID] * x[2 * ID];
    y[2 * ID] = product / x[2 * ID + 1];
    y[2 * ID + 1] = product % x[2 * ID + 1];
}

__global__ void batched(const float* const* x, float** y, float2 line) {
    if (x[blockIdx.x]) y[blockIdx.x][threadIdx.x] = line.x * x[blockIdx.x][threadIdx.x] + line.y;
}

constexpr int LANES = 1 << 5;
template <typename T, int Rows>
__global__ void shaped(T* y) {
    constexpr int half = LANES / 2;
    __shared__ T padded[Rows][half + 1], tile[sizeof(T)][(Rows - 1) * 2u];
    padded[ID][1] = tile[1][ID] = y[ID];
    __syncthreads();
    y[ID] = padded[ID ^ 1][1] + tile[1][ID ^ 1];
}
template __global__ void shaped<float, 3>(float*);

__global__ void wide_tiles(const int* x, int* y) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    y[ID] = tile.shfl(x[ID], 40);
    tile.sync();
    y[ID] += tile.any(x[ID] == 70);
}
