// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

// Copies

// Splits interleaved complex numbers into a real and an imaginary array, in a grid-stride loop.
extern "C" __global__ void deinterleave_complex(const float2* __restrict__ in,
                                                float* __restrict__ re, float* __restrict__ im,
                                                int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float2 z = in[i];
        re[i] = z.x;
        im[i] = z.y;
    }
}

// Mirrors an RGBA image left to right, one pixel a thread.
extern "C" __global__ void mirror_rgba_image(const uchar4* in, uchar4* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) {
        out[y * width + x] = in[y * width + (width - 1 - x)];
    }
}

// Gathers and scatters

// Looks up each token's embedding and adds that of its segment, one block a token.
extern "C" __global__ void embed_with_segments(const int* __restrict__ tokens,
                                               const int* __restrict__ segments,
                                               const float* __restrict__ words,
                                               const float* __restrict__ segment_table,
                                               float* __restrict__ out, int dim) {
    int t = blockIdx.x;
    const float* word = words + (size_t)tokens[t] * dim;
    const float* segment = segment_table + (size_t)segments[t] * dim;
    for (int d = threadIdx.x; d < dim; d += blockDim.x) {
        out[(size_t)t * dim + d] = word[d] + segment[d];
    }
}

// y += A x for unsorted coordinate entries; index holds all the rows, then all the columns.
extern "C" __global__ void coo_multiply_add(const int* index, const float* values, const float* x,
                                            float* y, int nnz) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < nnz) {
        int row = index[i];
        int col = index[nnz + i];
        atomicAdd(&y[row], values[i] * x[col]);
    }
}

// Draws a new set of particles from their ancestors, as in a particle filter.
extern "C" __global__ void resample_particles(const int* __restrict__ ancestor,
                                              const float4* __restrict__ position,
                                              const float4* __restrict__ velocity,
                                              float4* __restrict__ new_position,
                                              float4* __restrict__ new_velocity,
                                              float* __restrict__ weight, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int a = ancestor[i];
    new_position[i] = position[a];
    new_velocity[i] = velocity[a];
    weight[i] = 1.0f / n;
}

// Stencils and convolutions

// One colour of a red-black over-relaxation sweep for Poisson's equation, in place.
extern "C" __global__ void red_black_relax(double* u, const double* f, int nx, int ny, int colour,
                                           double omega, double h2) {
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int x = 2 * (blockIdx.x * blockDim.x + threadIdx.x) + ((y + colour) & 1);
    if (x < 1 || x >= nx - 1 || y < 1 || y >= ny - 1) return;
    int i = y * nx + x;
    double target = 0.25 * (u[i - 1] + u[i + 1] + u[i - nx] + u[i + nx] - h2 * f[i]);
    u[i] += omega * (target - u[i]);
}

// Sharpens an image against its 3x3 binomial blur, from a shared tile with a clamped halo.
extern "C" __global__ void unsharp_mask_tile(const float* __restrict__ in, float* __restrict__ out,
                                             int width, int height, float amount) {
    __shared__ float tile[18][18];
    int x0 = blockIdx.x * 16, y0 = blockIdx.y * 16;
    for (int k = threadIdx.y * 16 + threadIdx.x; k < 18 * 18; k += 256) {
        int r = k / 18, c = k % 18;
        int sx = min(max(x0 + c - 1, 0), width - 1);
        int sy = min(max(y0 + r - 1, 0), height - 1);
        tile[r][c] = in[sy * width + sx];
    }
    __syncthreads();
    int x = x0 + threadIdx.x, y = y0 + threadIdx.y;
    if (x < width && y < height) {
        int r = threadIdx.y + 1, c = threadIdx.x + 1;
        float centre = tile[r][c];
        float sides = tile[r - 1][c] + tile[r + 1][c] + tile[r][c - 1] + tile[r][c + 1];
        float corners = tile[r - 1][c - 1] + tile[r - 1][c + 1] + tile[r + 1][c - 1] +
                        tile[r + 1][c + 1];
        float blurred = (4.0f * centre + 2.0f * sides + corners) * 0.0625f;
        out[y * width + x] = centre + amount * (centre - blurred);
    }
}

// Scans

// Exclusive prefix sums of 512 counts a block, through shared memory, with each block's total.
extern "C" __global__ void exclusive_counts_in_block(const int* in, int* out, int* totals, int n) {
    __shared__ int sums[512];
    int t = threadIdx.x;
    int i = blockIdx.x * 512 + t;
    int own = i < n ? in[i] : 0;
    sums[t] = own;
    __syncthreads();
    for (int offset = 1; offset < 512; offset *= 2) {
        int left = t >= offset ? sums[t - offset] : 0;
        __syncthreads();
        sums[t] += left;
        __syncthreads();
    }
    if (i < n) out[i] = sums[t] - own;
    if (t == 511) totals[blockIdx.x] = sums[t];
}

// Cumulative product of (1 + return) along each row; a warp walks a row and carries the product.
extern "C" __global__ void compound_returns(const float* __restrict__ percent,
                                            float* __restrict__ wealth, int rows, int cols) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    int lane = threadIdx.x % 32;
    if (row >= rows) return;
    float carry = 1.0f;
    for (int base = 0; base < cols; base += 32) {
        int c = base + lane;
        float v = c < cols ? 1.0f + 0.01f * percent[row * cols + c] : 1.0f;
#pragma unroll
        for (int d = 1; d < 32; d *= 2) {
            float left = __shfl_up_sync(0xffffffffu, v, d);
            if (lane >= d) v *= left;
        }
        v *= carry;
        if (c < cols) wealth[row * cols + c] = v;
        carry = __shfl_sync(0xffffffffu, v, 31);
    }
}

// Cumulative trapezoid integral of each signal; a block of 256 walks it with a two-level scan.
extern "C" __global__ void cumulative_trapezoid(const float* __restrict__ y,
                                                float* __restrict__ area, int length, float dx) {
    __shared__ float warp_sums[8];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    y += (size_t)blockIdx.x * length;
    area += (size_t)blockIdx.x * length;
    float carry = 0.0f;
    for (int base = 0; base < length; base += 256) {
        int i = base + threadIdx.x;
        float v = (i > 0 && i < length) ? 0.5f * dx * (y[i - 1] + y[i]) : 0.0f;
        for (int d = 1; d < 32; d <<= 1) {
            float left = __shfl_up_sync(0xffffffffu, v, d);
            if (lane >= d) v += left;
        }
        if (lane == 31) warp_sums[warp] = v;
        __syncthreads();
        if (warp == 0) {
            float s = lane < 8 ? warp_sums[lane] : 0.0f;
            for (int d = 1; d < 8; d <<= 1) {
                float left = __shfl_up_sync(0xffffffffu, s, d);
                if (lane >= d) s += left;
            }
            if (lane < 8) warp_sums[lane] = s;
        }
        __syncthreads();
        if (warp > 0) v += warp_sums[warp - 1];
        if (i < length) area[i] = carry + v;
        carry += warp_sums[7];
        __syncthreads();
    }
}

// Histograms

// Histogram of 12-bit samples in 1024 shared bins a block, merged into the global one at the end.
extern "C" __global__ void pulse_height_spectrum(const uint16_t* __restrict__ samples,
                                                 unsigned* spectrum, int n) {
    __shared__ unsigned bins[1024];
    for (int b = threadIdx.x; b < 1024; b += blockDim.x) bins[b] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&bins[(samples[i] & 4095) >> 2], 1u);
    }
    __syncthreads();
    for (int b = threadIdx.x; b < 1024; b += blockDim.x) {
        if (bins[b] > 0) atomicAdd(&spectrum[b], bins[b]);
    }
}

// Counts the points in each cell of a 2-D grid with global atomics, skipping those outside it.
extern "C" __global__ void point_density_map(const float2* points, int* cells, int n, int side,
                                             float low, float high) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float2 p = points[i];
    float scale = side / (high - low);
    int cx = (int)floorf((p.x - low) * scale);
    int cy = (int)floorf((p.y - low) * scale);
    if (cx >= 0 && cx < side && cy >= 0 && cy < side) {
        atomicAdd(&cells[cy * side + cx], 1);
    }
}

// Counts the letters of a text, ignoring case, in 26 shared bins a block.
extern "C" __global__ void letter_frequencies(const unsigned char* text, unsigned* counts, int n) {
    __shared__ unsigned local[26];
    if (threadIdx.x < 26) local[threadIdx.x] = 0;
    __syncthreads();
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        int c = text[i];
        if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
        if (c >= 'a' && c <= 'z') atomicAdd(&local[c - 'a'], 1u);
    }
    __syncthreads();
    if (threadIdx.x < 26) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

// Row and column reductions

// The Euclidean length of each row: a block of 256 a row, summed by a tree in shared memory.
extern "C" __global__ void row_euclidean_lengths(const float* a, float* lengths, int cols) {
    __shared__ float partial[256];
    const float* row = a + (size_t)blockIdx.x * cols;
    float sum = 0.0f;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += row[c] * row[c];
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s >>= 1) {
        if (threadIdx.x < s) partial[threadIdx.x] += partial[threadIdx.x + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) lengths[blockIdx.x] = sqrtf(partial[0]);
}

// Weighted sums of the columns: a 32x8 block sums a band of rows and adds it to the result.
extern "C" __global__ void weighted_column_totals(const float* __restrict__ a,
                                                  const float* __restrict__ weights, float* totals,
                                                  int rows, int cols, int band) {
    __shared__ float partial[8][32];
    int c = blockIdx.x * 32 + threadIdx.x;
    int first = blockIdx.y * band;
    int last = min(first + band, rows);
    float sum = 0.0f;
    if (c < cols) {
        for (int r = first + threadIdx.y; r < last; r += 8) sum += weights[r] * a[r * cols + c];
    }
    partial[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0 && c < cols) {
        for (int k = 1; k < 8; k++) sum += partial[k][threadIdx.x];
        atomicAdd(&totals[c], sum);
    }
}

// Tiled matrix products

// C = alpha A B^T + beta C with guarded, padded 16x16 tiles, one output a thread.
extern "C" __global__ void gemm_nt_scaled(const float* a, const float* b, float* c, int m, int n,
                                          int k, float alpha, float beta) {
    __shared__ float as[16][16];
    __shared__ float bs[16][17];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    int b_row = blockIdx.x * 16 + ty;
    float sum = 0.0f;
    for (int k0 = 0; k0 < k; k0 += 16) {
        as[ty][tx] = (row < m && k0 + tx < k) ? a[row * k + k0 + tx] : 0.0f;
        bs[ty][tx] = (b_row < n && k0 + tx < k) ? b[b_row * k + k0 + tx] : 0.0f;
        __syncthreads();
        for (int j = 0; j < 16; j++) sum += as[ty][j] * bs[tx][j];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = alpha * sum + beta * c[row * n + col];
}

// A batch of products, one for each blockIdx.z, in 32x32 tiles with 2x2 outputs a thread.
extern "C" __global__ void strided_batch_gemm_2x2(const float* __restrict__ a,
                                                  const float* __restrict__ b,
                                                  float* __restrict__ c, int m, int n, int k) {
    __shared__ float as[32][32];
    __shared__ float bs[32][32];
    a += (size_t)blockIdx.z * m * k;
    b += (size_t)blockIdx.z * k * n;
    c += (size_t)blockIdx.z * m * n;
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 32 + ty, col = blockIdx.x * 32 + tx;
    float c00 = 0.0f, c01 = 0.0f, c10 = 0.0f, c11 = 0.0f;
    for (int k0 = 0; k0 < k; k0 += 32) {
        for (int i = 0; i < 32; i += 16) {
            for (int j = 0; j < 32; j += 16) {
                as[ty + i][tx + j] = a[(row + i) * k + k0 + tx + j];
                bs[ty + i][tx + j] = b[(k0 + ty + i) * n + col + j];
            }
        }
        __syncthreads();
#pragma unroll
        for (int j = 0; j < 32; j++) {
            float a0 = as[ty][j], a1 = as[ty + 16][j];
            float b0 = bs[j][tx], b1 = bs[j][tx + 16];
            c00 += a0 * b0;
            c01 += a0 * b1;
            c10 += a1 * b0;
            c11 += a1 * b1;
        }
        __syncthreads();
    }
    c[row * n + col] = c00;
    c[row * n + col + 16] = c01;
    c[(row + 16) * n + col] = c10;
    c[(row + 16) * n + col + 16] = c11;
}

// out = A B + residual in half precision with float sums: 64x64 tiles, 4x4 outputs a thread.
extern "C" __global__ void half_gemm_residual(const __half* __restrict__ a,
                                              const __half* __restrict__ b,
                                              const __half* __restrict__ residual,
                                              __half* __restrict__ out, int n, int k) {
    __shared__ float as[64][17];
    __shared__ float bs[16][64];
    int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
    int row0 = blockIdx.y * 64, col0 = blockIdx.x * 64;
    float acc[4][4] = {};
    for (int k0 = 0; k0 < k; k0 += 16) {
#pragma unroll
        for (int p = 0; p < 4; p++) {
            int e = p * 256 + threadIdx.x;
            as[e / 16][e % 16] = __half2float(a[(row0 + e / 16) * k + k0 + e % 16]);
            bs[e / 64][e % 64] = __half2float(b[(k0 + e / 64) * n + col0 + e % 64]);
        }
        __syncthreads();
#pragma unroll
        for (int p = 0; p < 16; p++) {
            float left[4], right[4];
            for (int i = 0; i < 4; i++) left[i] = as[ty * 4 + i][p];
            for (int j = 0; j < 4; j++) right[j] = bs[p][tx * 4 + j];
            for (int i = 0; i < 4; i++) {
                for (int j = 0; j < 4; j++) acc[i][j] += left[i] * right[j];
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) {
            int at = (row0 + ty * 4 + i) * n + col0 + tx * 4 + j;
            out[at] = __float2half(acc[i][j] + __half2float(residual[at]));
        }
    }
}

// Divergent loops

// The number of steps that each pixel's orbit takes to leave a Julia set's circle.
extern "C" __global__ void julia_escape_times(int* steps, int width, int height, float cr, float ci,
                                              int limit) {
    int px = blockIdx.x * blockDim.x + threadIdx.x;
    int py = blockIdx.y * blockDim.y + threadIdx.y;
    if (px >= width || py >= height) return;
    float x = 3.2f * px / width - 1.6f;
    float y = 2.4f * py / height - 1.2f;
    int n = 0;
    while (n < limit && x * x + y * y < 4.0f) {
        float next = x * x - y * y + cr;
        y = 2.0f * x * y + ci;
        x = next;
        n++;
    }
    steps[py * width + px] = n;
}

// Averages a value over each vertex's neighbours, from padded lists of differing lengths.
extern "C" __global__ void neighbour_list_means(const int* __restrict__ degree,
                                                const int* __restrict__ neighbours,
                                                const float* __restrict__ value,
                                                float* __restrict__ mean, int n, int capacity) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n) return;
    int count = degree[v];
    float sum = 0.0f;
    for (int j = 0; j < count; j++) sum += value[neighbours[v * capacity + j]];
    mean[v] = count > 0 ? sum / count : value[v];
}
