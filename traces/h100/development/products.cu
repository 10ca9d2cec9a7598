// Tiled matrix products.
#include "common.cuh"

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

KERNEL sgemm_4x4(const float* __restrict__ A, const float* __restrict__ B, float* __restrict__ C,
                 int N, int K) {
    __shared__ float As[16][65], Bs[16][64];
    int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
    int row0 = blockIdx.y * 64, col0 = blockIdx.x * 64;
    float acc[4][4] = {};
    for (int k0 = 0; k0 < K; k0 += 16) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            int i = threadIdx.x + j * 256;
            As[i % 16][i / 16] = A[(row0 + i / 16) * K + k0 + i % 16];
            Bs[i / 64][i % 64] = B[(k0 + i / 64) * N + col0 + i % 64];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; ++k) {
            float a[4], b[4];
            for (int i = 0; i < 4; ++i) a[i] = As[k][ty * 4 + i], b[i] = Bs[k][tx * 4 + i];
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j) acc[i][j] += a[i] * b[j];
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) C[(row0 + ty * 4 + i) * N + col0 + tx * 4 + j] = acc[i][j];
}

KERNEL dgemm_guarded(const double* A, const double* B, double* C, int M, int N, int K) {
    __shared__ double As[16][16], Bs[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    double sum = 0.0;
    for (int t = 0; t < (K + 15) / 16; ++t) {
        As[ty][tx] = row < M && t * 16 + tx < K ? A[row * K + t * 16 + tx] : 0.0;
        Bs[ty][tx] = col < N && t * 16 + ty < K ? B[(t * 16 + ty) * N + col] : 0.0;
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += As[ty][k] * Bs[k][tx];
        __syncthreads();
    }
    if (row < M && col < N) C[row * N + col] = sum;
}

KERNEL linear_half_weights(const __half* __restrict__ X, const __half* __restrict__ W,
                           float* __restrict__ Y, int N, int K) {
    __shared__ float Xs[32][33], Ws[32][33];
    int tx = threadIdx.x, ty = threadIdx.y;
    float acc[4] = {};
    for (int k0 = 0; k0 < K; k0 += 32) {
        for (int j = 0; j < 32; j += 8) {
            Xs[ty + j][tx] = __half2float(X[(blockIdx.y * 32 + ty + j) * K + k0 + tx]);
            Ws[ty + j][tx] = __half2float(W[(blockIdx.x * 32 + ty + j) * K + k0 + tx]);
        }
        __syncthreads();
#pragma unroll 8
        for (int k = 0; k < 32; ++k)
            for (int j = 0; j < 4; ++j) acc[j] = fmaf(Xs[ty + 8 * j][k], Ws[tx][k], acc[j]);
        __syncthreads();
    }
    for (int j = 0; j < 4; ++j)
        Y[(blockIdx.y * 32 + ty + 8 * j) * N + blockIdx.x * 32 + tx] = acc[j];
}

KERNEL batched_8x8(const float* __restrict__ A, const float* __restrict__ B,
                   float* __restrict__ C) {
    __shared__ float a[4][8][8], b[4][8][8];
    int x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    size_t at = ((size_t)blockIdx.x * 4 + z) * 64 + y * 8 + x;
    a[z][y][x] = A[at];
    b[z][y][x] = B[at];
    __syncthreads();
    float sum = 0.0f;
#pragma unroll
    for (int k = 0; k < 8; ++k) sum += a[z][y][k] * b[z][k][x];
    C[at] = sum;
}

KERNEL __launch_bounds__(256)
    sgemm_8x8_vectors(const float* __restrict__ A, const float* __restrict__ B,
                      float* __restrict__ C, int N, int K) {
    __shared__ __align__(16) float As[8][128], Bs[8][128];
    int t = threadIdx.x, tx = t % 16, ty = t / 16;
    A += (blockIdx.y * 128 + t / 2) * K + t % 2 * 4;
    B += t / 32 * N + blockIdx.x * 128 + t % 32 * 4;
    float acc[8][8] = {};
    for (int k0 = 0; k0 < K; k0 += 8, A += 8, B += 8 * N) {
        float4 v = *(const float4*)A;
        As[t % 2 * 4][t / 2] = v.x, As[t % 2 * 4 + 1][t / 2] = v.y;
        As[t % 2 * 4 + 2][t / 2] = v.z, As[t % 2 * 4 + 3][t / 2] = v.w;
        *(float4*)&Bs[t / 32][t % 32 * 4] = *(const float4*)B;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            float a[8], b[8];
            for (int i = 0; i < 8; ++i) a[i] = As[k][ty * 8 + i], b[i] = Bs[k][tx * 8 + i];
            for (int i = 0; i < 8; ++i)
                for (int j = 0; j < 8; ++j) acc[i][j] += a[i] * b[j];
        }
        __syncthreads();
    }
    C += (blockIdx.y * 128 + ty * 8) * N + blockIdx.x * 128 + tx * 8;
    for (int i = 0; i < 8; ++i)
        for (int j = 0; j < 8; j += 4)
            *(float4*)&C[i * N + j] =
                make_float4(acc[i][j], acc[i][j + 1], acc[i][j + 2], acc[i][j + 3]);
}

KERNEL sgemm_column_of_8(const float* A, const float* B, float* C, int N, int K, float alpha,
                         float beta) {
    __shared__ float As[64 * 8], Bs[8 * 64];
    int col = threadIdx.x % 64, row = threadIdx.x / 64;
    A += blockIdx.y * 64 * K;
    B += blockIdx.x * 64;
    C += blockIdx.y * 64 * N + blockIdx.x * 64;
    float acc[8] = {};
    for (int k0 = 0; k0 < K; k0 += 8) {
        As[threadIdx.x] = A[threadIdx.x / 8 * K + k0 + threadIdx.x % 8];
        Bs[threadIdx.x] = B[(k0 + row) * N + col];
        __syncthreads();
        for (int k = 0; k < 8; ++k) {
            float b = Bs[k * 64 + col];
            for (int i = 0; i < 8; ++i) acc[i] += As[(row * 8 + i) * 8 + k] * b;
        }
        __syncthreads();
    }
    for (int i = 0; i < 8; ++i)
        C[(row * 8 + i) * N + col] = alpha * acc[i] + beta * C[(row * 8 + i) * N + col];
}

KERNEL igemm_dp4a(const int* __restrict__ A, const int* __restrict__ Bt, int* __restrict__ C, int N,
                  int words) {
    __shared__ int As[32][17], Bs[32][17];
    int tx = threadIdx.x, ty = threadIdx.y, acc[2][2] = {};
    for (int k0 = 0; k0 < words; k0 += 16) {
        for (int j = 0; j < 32; j += 16) {
            As[ty + j][tx] = A[(blockIdx.y * 32 + ty + j) * words + k0 + tx];
            Bs[ty + j][tx] = Bt[(blockIdx.x * 32 + ty + j) * words + k0 + tx];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; ++k)
            for (int i = 0; i < 2; ++i)
                for (int j = 0; j < 2; ++j)
                    acc[i][j] = __dp4a(As[ty + 16 * i][k], Bs[tx + 16 * j][k], acc[i][j]);
        __syncthreads();
    }
    for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 2; ++j)
            C[(blockIdx.y * 32 + ty + 16 * i) * N + blockIdx.x * 32 + tx + 16 * j] = acc[i][j];
}

KERNEL sgemm_prefetched(const float* __restrict__ A, const float* __restrict__ B,
                        float* __restrict__ C, int N, int K) {
    __shared__ __align__(16) float As[2][8][64], Bs[2][8][64];
    int t = threadIdx.x, tx = t % 16, ty = t / 16;
    A += t / 16 * N + blockIdx.y * 64 + t % 16 * 4;  // A is stored transposed
    B += t / 16 * N + blockIdx.x * 64 + t % 16 * 4;
    float4 p = *(const float4*)A, q = *(const float4*)B;
    float acc[8][4] = {};
    for (int k0 = 0, stage = 0; k0 < K; k0 += 8, stage ^= 1) {
        *(float4*)&As[stage][ty][tx * 4] = p;
        *(float4*)&Bs[stage][ty][tx * 4] = q;
        __syncthreads();
        if (k0 + 8 < K) {
            p = *(const float4*)(A + (k0 + 8) * N);
            q = *(const float4*)(B + (k0 + 8) * N);
        }
#pragma unroll
        for (int k = 0; k < 8; ++k)
            for (int i = 0; i < 8; ++i)
                for (int j = 0; j < 4; ++j)
                    acc[i][j] += As[stage][k][ty * 8 + i] * Bs[stage][k][tx * 4 + j];
    }
    for (int i = 0; i < 8; ++i)
        *(float4*)&C[(blockIdx.y * 64 + ty * 8 + i) * N + blockIdx.x * 64 + tx * 4] =
            make_float4(acc[i][0], acc[i][1], acc[i][2], acc[i][3]);
}

KERNEL hgemm_pairs(const __half* A, const __half2* B, __half2* C, int pairs, int K) {
    __shared__ __half As[32][32];
    __shared__ __half2 Bs[32][32];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 32 + ty, col = blockIdx.x * 32 + tx;
    __half2 upper = __float2half2_rn(0.0f), lower = upper;
    for (int k0 = 0; k0 < K; k0 += 32) {
        for (int j = 0; j < 32; j += 16) {
            As[ty + j][tx] = A[(row + j) * K + k0 + tx];
            Bs[ty + j][tx] = B[(k0 + ty + j) * pairs + col];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 32; ++k) {
            upper = __hfma2(__half2half2(As[ty][k]), Bs[k][tx], upper);
            lower = __hfma2(__half2half2(As[ty + 16][k]), Bs[k][tx], lower);
        }
        __syncthreads();
    }
    C[row * pairs + col] = upper;
    C[(row + 16) * pairs + col] = lower;
}

KERNEL attention_scores(const float* __restrict__ Q, const float* __restrict__ Kt,
                        float* __restrict__ S, int tokens, float scale) {
    __shared__ float q[32][65], k[32][65];
    int t = threadIdx.y * 16 + threadIdx.x, head = blockIdx.z * tokens;
    for (int i = t; i < 32 * 64; i += 256) {
        q[i / 64][i % 64] = Q[(head + blockIdx.y * 32) * 64 + i];
        k[i / 64][i % 64] = Kt[(head + blockIdx.x * 32) * 64 + i];
    }
    __syncthreads();
    float acc[2][2] = {};
#pragma unroll 16
    for (int d = 0; d < 64; ++d)
        for (int i = 0; i < 2; ++i)
            for (int j = 0; j < 2; ++j)
                acc[i][j] += q[threadIdx.y + 16 * i][d] * k[threadIdx.x + 16 * j][d];
    for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 2; ++j) {
            int r = blockIdx.y * 32 + threadIdx.y + 16 * i;
            int c = blockIdx.x * 32 + threadIdx.x + 16 * j;
            S[(size_t)(head + r) * tokens + c] = c <= r ? acc[i][j] * scale : -FLT_MAX;
        }
}

KERNEL sgemm_split_k(const float* A, const float* B, float* C, int N, int K) {
    __shared__ float As[32][32], Bs[32][32];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 32 + ty, col = blockIdx.x * 32 + tx;
    float sum = 0.0f;
    for (int k0 = blockIdx.z * 32; k0 < K; k0 += gridDim.z * 32) {
        As[ty][tx] = A[row * K + k0 + tx];
        Bs[ty][tx] = B[(k0 + ty) * N + col];
        __syncthreads();
        for (int k = 0; k < 32; ++k) sum += As[ty][k] * Bs[k][tx];
        __syncthreads();
    }
    atomicAdd(&C[row * N + col], sum);
}

KERNEL cgemm_tiles(const float2* a, const float2* b, float2* c, int n, int k) {
    __shared__ float2 sa[16][16], sb[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    float2 sum = {0.f, 0.f};
    for (int t = 0; t < k; t += 16) {
        sa[ty][tx] = a[row * k + t + tx];
        sb[ty][tx] = b[(t + ty) * n + col];
        __syncthreads();
#pragma unroll
        for (int j = 0; j < 16; ++j) {
            float2 p = sa[ty][j], q = sb[j][tx];
            sum.x += p.x * q.x - p.y * q.y;
            sum.y += p.x * q.y + p.y * q.x;
        }
        __syncthreads();
    }
    c[row * n + col] = sum;
}

KERNEL __launch_bounds__(128)
    dense_bias_relu(const float* __restrict__ x, const float* __restrict__ w,
                    const float* __restrict__ bias, float* __restrict__ y, int n, int k) {
    __shared__ float sx[16][32 + 1], sw[16][64];
    int t = threadIdx.x, tx = t % 16, ty = t / 16;
    int row0 = blockIdx.y * 32, col0 = blockIdx.x * 64;
    float acc[4][4] = {};
    for (int k0 = 0; k0 < k; k0 += 16) {
#pragma unroll
        for (int i = 0; i < 4; ++i) sx[tx][ty + 8 * i] = x[(row0 + ty + 8 * i) * k + k0 + tx];
#pragma unroll
        for (int i = 0; i < 8; ++i)
            sw[t / 64 + 2 * i][t % 64] = w[(k0 + t / 64 + 2 * i) * n + col0 + t % 64];
        __syncthreads();
#pragma unroll
        for (int p = 0; p < 16; ++p)
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j) acc[i][j] += sx[p][4 * ty + i] * sw[p][tx + 16 * j];
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) {
            int col = col0 + tx + 16 * j;
            y[(row0 + 4 * ty + i) * n + col] = fmaxf(acc[i][j] + bias[col], 0.0f);
        }
    }
}

KERNEL min_plus_product(const int* a, const int* b, int* c, int n, int k) {
    __shared__ int sa[32][32], sb[32][32];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 32 + ty, col = blockIdx.x * 32 + tx;
    int best = INT32_MAX;
    for (int t = 0; t < k / 32; ++t) {
        sa[ty][tx] = a[row * k + t * 32 + tx];
        sb[ty][tx] = b[(t * 32 + ty) * n + col];
        __syncthreads();
        for (int j = 0; j < 32; ++j) best = min(best, sa[ty][j] + sb[j][tx]);
        __syncthreads();
    }
    c[row * n + col] = best;
}

KERNEL dsyrk_lower(const double* __restrict__ a, double* __restrict__ c, int n, int k) {
    if (blockIdx.x > blockIdx.y) return;
    __shared__ double left[32][17], right[32][17];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 32, col = blockIdx.x * 32;
    double c00 = 0, c01 = 0, c10 = 0, c11 = 0;
    for (int k0 = 0; k0 < k; k0 += 16) {
        left[ty][tx] = a[(row + ty) * k + k0 + tx];
        left[ty + 16][tx] = a[(row + ty + 16) * k + k0 + tx];
        right[ty][tx] = a[(col + ty) * k + k0 + tx];
        right[ty + 16][tx] = a[(col + ty + 16) * k + k0 + tx];
        __syncthreads();
#pragma unroll
        for (int p = 0; p < 16; ++p) {
            c00 += left[ty][p] * right[tx][p];
            c01 += left[ty][p] * right[tx + 16][p];
            c10 += left[ty + 16][p] * right[tx][p];
            c11 += left[ty + 16][p] * right[tx + 16][p];
        }
        __syncthreads();
    }
    double* dst = c + (row + ty) * n + col + tx;
    dst[0] = c00;
    dst[16] = c01;
    dst[16 * n] = c10;
    dst[16 * n + 16] = c11;
}

KERNEL sgemm_rank1_updates(const float* a, const float* b, float* c, int m, int k, float alpha) {
    __shared__ float sb[16][17];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.x * 64 + ty * 16 + tx, col = blockIdx.y * 16;
    a += row;
    b += (col + ty) * k + tx;
    float acc[16] = {};
    for (int k0 = 0; k0 < k; k0 += 16, b += 16) {
#pragma unroll
        for (int j = 0; j < 16; j += 4) sb[tx][ty + j] = b[j * k];
        __syncthreads();
#pragma unroll
        for (int p = 0; p < 16; ++p, a += m) {
            float v = *a;
#pragma unroll
            for (int j = 0; j < 16; ++j) acc[j] += v * sb[p][j];
        }
        __syncthreads();
    }
#pragma unroll
    for (int j = 0; j < 16; ++j) c[(col + j) * m + row] = alpha * acc[j];
}

KERNEL xnor_gemm(const unsigned* a, const unsigned* b, float* c, int m, int n, int words) {
    __shared__ unsigned sa[16][16], sb[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx, differing = 0;
    for (int w = 0; w < words; w += 16) {
        sa[ty][tx] = row < m && w + tx < words ? a[row * words + w + tx] : 0;
        sb[ty][tx] = col < n && w + ty < words ? b[(w + ty) * n + col] : 0;
        __syncthreads();
        for (int j = 0; j < 16; ++j) differing += __popc(sa[ty][j] ^ sb[j][tx]);
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = 32.0f * words - 2.0f * differing;
}

KERNEL __launch_bounds__(256)
    gemm_int8_weights(const float* __restrict__ x, const signed char* __restrict__ w,
                      const float* __restrict__ scales, float* __restrict__ y, int n, int k) {
    __shared__ float sx[32][32];
    __shared__ float4 sw[32][8];
    int tx = threadIdx.x % 8, ty = threadIdx.x / 8, col = blockIdx.x * 32 + 4 * tx;
    size_t row = (size_t)blockIdx.y * 32 + ty;
    float4 acc = make_float4(0.f, 0.f, 0.f, 0.f);
    for (int k0 = 0; k0 < k; k0 += 32) {
        float4 in = *reinterpret_cast<const float4*>(&x[row * k + k0 + 4 * tx]);
        char4 q = *reinterpret_cast<const char4*>(&w[(k0 + ty) * n + col]);
        sx[4 * tx][ty] = in.x;
        sx[4 * tx + 1][ty] = in.y;
        sx[4 * tx + 2][ty] = in.z;
        sx[4 * tx + 3][ty] = in.w;
        sw[ty][tx] = make_float4(q.x, q.y, q.z, q.w);
        __syncthreads();
#pragma unroll 8
        for (int p = 0; p < 32; ++p) {
            float v = sx[p][ty];
            float4 u = sw[p][tx];
            acc.x = fmaf(v, u.x, acc.x);
            acc.y = fmaf(v, u.y, acc.y);
            acc.z = fmaf(v, u.z, acc.z);
            acc.w = fmaf(v, u.w, acc.w);
        }
        __syncthreads();
    }
    float s = scales[row];
    *reinterpret_cast<float4*>(&y[row * n + col]) =
        make_float4(s * acc.x, s * acc.y, s * acc.z, s * acc.w);
}

// silu(x gate) * (x up), in tiles of 32x64. Blocks are 16x8, and a thread makes 4x4 outputs.
KERNEL __launch_bounds__(128)
    swiglu_projection(const float* __restrict__ x, const float* __restrict__ gate,
                      const float* __restrict__ up, float* __restrict__ y, int n, int depth) {
    __shared__ float xs[32][17];
    __shared__ float4 gates[16][16], ups[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int top = blockIdx.y * 32, column = blockIdx.x * 64 + 4 * tx;
    float g[4][4] = {}, u[4][4] = {};
    for (int start = 0; start < depth; start += 16) {
#pragma unroll
        for (int r = 0; r < 32; r += 8) xs[ty + r][tx] = x[(top + ty + r) * depth + start + tx];
#pragma unroll
        for (int k = 0; k < 16; k += 8) {
            int at = (start + ty + k) * n + column;
            gates[ty + k][tx] = *reinterpret_cast<const float4*>(gate + at);
            ups[ty + k][tx] = *reinterpret_cast<const float4*>(up + at);
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; ++k) {
            float4 a = gates[k][tx], b = ups[k][tx];
            float as[4] = {a.x, a.y, a.z, a.w}, bs[4] = {b.x, b.y, b.z, b.w};
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                float v = xs[4 * ty + i][k];
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    g[i][j] += v * as[j];
                    u[i][j] += v * bs[j];
                }
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        float r[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) r[j] = __fdividef(g[i][j] * u[i][j], 1.f + __expf(-g[i][j]));
        *reinterpret_cast<float4*>(y + (top + 4 * ty + i) * n + column) =
            make_float4(r[0], r[1], r[2], r[3]);
    }
}

// A blocked-ELL matrix of 16x16 blocks times a dense one. Blocks are 64x4.
KERNEL block_sparse_product(const float* __restrict__ blocks, const int* __restrict__ block_columns,
                            const float* __restrict__ dense, float* __restrict__ out, int per_row,
                            int n) {
    __shared__ float a[16][16], b[16][64];
    int tx = threadIdx.x, ty = threadIdx.y, t = ty * 64 + tx, column = blockIdx.x * 64 + tx;
    float sums[4] = {};
    for (int e = blockIdx.y * per_row; e < (blockIdx.y + 1) * per_row; ++e) {
        int first = block_columns[e] * 16;
        a[t / 16][t % 16] = blocks[e * 256 + t];
#pragma unroll
        for (int k = 0; k < 16; k += 4) b[ty + k][tx] = dense[(first + ty + k) * n + column];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; ++k) {
#pragma unroll
            for (int i = 0; i < 4; ++i) sums[i] += a[4 * ty + i][k] * b[k][tx];
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) out[(blockIdx.y * 16 + 4 * ty + i) * n + column] = sums[i];
}

// Transforms the 8x8 blocks of a picture as C X C' and quantizes them; blocks of 32x8 threads.
KERNEL dct_and_quantize(const uint8_t* picture, const float* basis, const float* inverse_steps,
                        int16_t* out, int width) {
    __shared__ float c[8][9], pixels[8][32], columns[8][33];
    int tx = threadIdx.x, ty = threadIdx.y;
    int at = (blockIdx.y * 8 + ty) * width + blockIdx.x * 32 + tx;
    if (tx < 8) c[ty][tx] = basis[ty * 8 + tx];
    pixels[ty][tx] = picture[at] - 128.0f;
    __syncthreads();
    float sum = 0.0f;
    for (int k = 0; k < 8; ++k) sum += c[ty][k] * pixels[k][tx];
    columns[ty][tx] = sum;
    __syncthreads();
    int u = tx & 7;
    sum = 0.0f;
    for (int k = 0; k < 8; ++k) sum += columns[ty][tx - u + k] * c[u][k];
    int block = blockIdx.y * (width / 8) + blockIdx.x * 4 + tx / 8;
    out[block * 64 + ty * 8 + u] = (int16_t)__float2int_rn(sum * inverse_steps[ty * 8 + u]);
}

// Applies a 10x10 derivative matrix along the three axes of each spectral element; 10x10 threads.
KERNEL spectral_element_gradient(const double* __restrict__ field,
                                 const double* __restrict__ derivative, double* __restrict__ ur,
                                 double* __restrict__ us, double* __restrict__ ut) {
    constexpr int N = 10;
    __shared__ double d[N][N], slice[N][N];
    int i = threadIdx.x, j = threadIdx.y;
    size_t base = (size_t)blockIdx.x * N * N * N + j * N + i;
    d[j][i] = derivative[j * N + i];
    double pencil[N];
#pragma unroll
    for (int k = 0; k < N; ++k) pencil[k] = field[base + k * N * N];
#pragma unroll
    for (int k = 0; k < N; ++k) {
        slice[j][i] = pencil[k];
        __syncthreads();
        double r = 0.0, s = 0.0, t = 0.0;
#pragma unroll
        for (int m = 0; m < N; ++m) {
            r += d[i][m] * slice[j][m];
            s += d[j][m] * slice[m][i];
            t += d[k][m] * pencil[m];
        }
        ur[base + k * N * N] = r;
        us[base + k * N * N] = s;
        ut[base + k * N * N] = t;
        __syncthreads();
    }
}

// Covariances of assets' returns over the days on which both traded, in 16 by 16 tiles.
KERNEL pairwise_complete_covariance(const float* returns, float* cov, int days, int assets,
                                    float missing) {
    __shared__ float xs[16][16], ys[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    float sx = 0, sy = 0, sxy = 0;
    int n = 0;
    for (int first = 0; first < days; first += 16) {
        int day = first + ty, other = blockIdx.y * 16 + tx;
        xs[ty][tx] = day < days && other < assets ? returns[day * assets + other] : missing;
        ys[ty][tx] = day < days && col < assets ? returns[day * assets + col] : missing;
        __syncthreads();
        for (int k = 0; k < 16; k++) {
            float x = xs[k][ty], y = ys[k][tx];
            if (x != missing && y != missing) {
                sx += x;
                sy += y;
                sxy += x * y;
                n++;
            }
        }
        __syncthreads();
    }
    if (row < assets && col < assets)
        cov[row * assets + col] = n > 1 ? (sxy - sx * sy / n) / (n - 1) : 0.0f;
}

// Felsenstein pruning of 20 amino acid states: both children's products, for 16 sites to a block.
KERNEL prune_protein_partials(const double* __restrict__ p_left, const double* __restrict__ p_right,
                              const double* __restrict__ left, const double* __restrict__ right,
                              double* __restrict__ parent, int sites) {
    __shared__ double pl[20][20], pr[20][20], l[16][20], r[16][20];
    int state = threadIdx.x, ty = threadIdx.y;
    int site = blockIdx.x * 16 + ty;
    int category = blockIdx.y;
    for (int k = ty; k < 20; k += 16) {
        pl[k][state] = p_left[category * 400 + k * 20 + state];
        pr[k][state] = p_right[category * 400 + k * 20 + state];
    }
    size_t at = ((size_t)category * sites + site) * 20 + state;
    if (site < sites) {
        l[ty][state] = left[at];
        r[ty][state] = right[at];
    }
    __syncthreads();
    if (site >= sites) return;
    double a = 0.0, b = 0.0;
    for (int k = 0; k < 20; k++) {
        a += pl[state][k] * l[ty][k];
        b += pr[state][k] * r[ty][k];
    }
    parent[at] = a * b;
}

// A tensor's unfolding times the Khatri-Rao product of b and c, of rank 32; 32 by 8 threads.
KERNEL khatri_rao_product(const float* x, const float* b, const float* c, float* out, int ni,
                          int nj, int nk) {
    __shared__ float xs[32][33];
    __shared__ float cs[32][32];
    int r = threadIdx.x, ty = threadIdx.y;
    int i0 = blockIdx.x * 32, j = blockIdx.y;
    float acc[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    for (int k0 = 0; k0 < nk; k0 += 32) {
        for (int y = ty; y < 32; y += 8) {
            bool inside = i0 + y < ni && k0 + r < nk;
            xs[y][r] = inside ? x[((long)(i0 + y) * nj + j) * nk + k0 + r] : 0.0f;
            cs[y][r] = k0 + y < nk ? c[(k0 + y) * 32 + r] : 0.0f;
        }
        __syncthreads();
        for (int k = 0; k < 32; k++)
            for (int m = 0; m < 4; m++) acc[m] += xs[ty + 8 * m][k] * cs[k][r];
        __syncthreads();
    }
    for (int m = 0; m < 4; m++) {
        int i = i0 + ty + 8 * m;
        if (i < ni) atomicAdd(&out[i * 32 + r], acc[m] * b[j * 32 + r]);
    }
}

// Folds a LoRA adapter into half weights in place, W += scale * B A, in tiles of 32 by 64.
KERNEL merge_lora_adapter(__half2* weights, const __half* b, const __half2* a, int pairs, int rank,
                          float scale) {
    __shared__ float b_tile[32][16];
    __shared__ float2 a_tile[16][32];
    int tx = threadIdx.x, ty = threadIdx.y, id = ty * 32 + tx;
    int top = blockIdx.y * 32, pair = blockIdx.x * 32 + tx;
    float2 sum[4] = {};
    for (int r0 = 0; r0 < rank; r0 += 16) {
        for (int e = id; e < 512; e += 256) {
            b_tile[e / 16][e % 16] = __half2float(b[(top + e / 16) * rank + r0 + e % 16]);
            a_tile[e / 32][tx] = __half22float2(a[(r0 + e / 32) * pairs + pair]);
        }
        __syncthreads();
#pragma unroll
        for (int r = 0; r < 16; ++r) {
            float2 right = a_tile[r][tx];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                sum[i].x += b_tile[ty * 4 + i][r] * right.x;
                sum[i].y += b_tile[ty * 4 + i][r] * right.y;
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) {
        size_t at = (size_t)(top + ty * 4 + i) * pairs + pair;
        float2 w = __half22float2(weights[at]);
        weights[at] = __floats2half2_rn(w.x + scale * sum[i].x, w.y + scale * sum[i].y);
    }
}

// Late-interaction retrieval: sums, over 32 query tokens, the best match among a document's 64.
KERNEL maxsim_scores(const float* __restrict__ query, const __half* __restrict__ documents,
                     float* __restrict__ scores, int dim) {
    __shared__ float q[32][33];
    __shared__ float d[64][33];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
    const __half* document = documents + (size_t)blockIdx.x * 64 * dim;
    float dot[4][4] = {};
    for (int k0 = 0; k0 < dim; k0 += 32) {
        for (int r = warp; r < 32; r += 4) q[r][lane] = query[r * dim + k0 + lane];
        for (int r = warp; r < 64; r += 4) d[r][lane] = __half2float(document[r * dim + k0 + lane]);
        __syncthreads();
#pragma unroll 8
        for (int k = 0; k < 32; ++k) {
            for (int i = 0; i < 4; ++i) {
                for (int j = 0; j < 4; ++j) dot[i][j] += q[ty * 4 + i][k] * d[tx + 16 * j][k];
            }
        }
        __syncthreads();
    }
    float score = 0.0f;
    for (int i = 0; i < 4; ++i) {
        float best = fmaxf(fmaxf(dot[i][0], dot[i][1]), fmaxf(dot[i][2], dot[i][3]));
        for (int m = 8; m > 0; m >>= 1) best = fmaxf(best, __shfl_xor_sync(ALL, best, m));
        score += best;
    }
    if (tx == 0) atomicAdd(&scores[blockIdx.x], score);
}

// out = x w^T + bias in 64 x 64 x 16 tiles, 4 x 4 a thread; sizes are whole numbers of tiles.
KERNEL linear_layer_forward(const float* __restrict__ x,
                            const float* __restrict__ w,
                            const float* __restrict__ bias,
                            float* __restrict__ out, int n, int k) {
    __shared__ __align__(16) float xs[16][68];
    __shared__ __align__(16) float ws[16][68];
    const int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
    const int load_row = threadIdx.x / 4, load_k = threadIdx.x % 4 * 4;
    x += (size_t)(blockIdx.y * 64 + load_row) * k + load_k;
    w += (size_t)(blockIdx.x * 64 + load_row) * k + load_k;

    float acc[4][4] = {};
    for (int k0 = 0; k0 < k; k0 += 16) {
        const float4 a = *reinterpret_cast<const float4*>(x + k0);
        const float4 b = *reinterpret_cast<const float4*>(w + k0);
        xs[load_k + 0][load_row] = a.x;
        xs[load_k + 1][load_row] = a.y;
        xs[load_k + 2][load_row] = a.z;
        xs[load_k + 3][load_row] = a.w;
        ws[load_k + 0][load_row] = b.x;
        ws[load_k + 1][load_row] = b.y;
        ws[load_k + 2][load_row] = b.z;
        ws[load_k + 3][load_row] = b.w;
        __syncthreads();
#pragma unroll
        for (int p = 0; p < 16; ++p) {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
#pragma unroll
                for (int j = 0; j < 4; ++j) acc[i][j] += xs[p][ty * 4 + i] * ws[p][tx * 4 + j];
            }
        }
        __syncthreads();
    }
    const int row = blockIdx.y * 64 + ty * 4, col = blockIdx.x * 64 + tx * 4;
    for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) {
            out[(size_t)(row + i) * n + col + j] = acc[i][j] + bias[col + j];
        }
    }
}

// Products of a batch of square double matrices of any size in 16 x 16 tiles; z is the batch.
KERNEL batched_double_product(const double* a, const double* b, double* c,
                              int n) {
    __shared__ double as[16][16], bs[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    size_t base = (size_t)blockIdx.z * n * n;
    double sum = 0.0;
    for (int t = 0; t < n; t += 16) {
        as[ty][tx] = (row < n && t + tx < n) ? a[base + row * n + t + tx] : 0.0;
        bs[ty][tx] = (col < n && t + ty < n) ? b[base + (t + ty) * n + col] : 0.0;
        __syncthreads();
        for (int p = 0; p < 16; ++p) sum += as[ty][p] * bs[p][tx];
        __syncthreads();
    }
    if (row < n && col < n) c[base + row * n + col] = sum;
}
