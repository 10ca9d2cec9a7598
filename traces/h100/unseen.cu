// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

constexpr unsigned kAllLanes = 0xffffffffu;

// Copies

// Moves the averaged weights towards the live ones, and keeps a half-precision copy.
extern "C" __global__ void update_ema_weights(const float4* __restrict__ live,
                                              float4* __restrict__ average,
                                              half2* __restrict__ served, float rate, int quads) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
        float4 w = live[i], a = average[i];
        a.x += rate * (w.x - a.x);
        a.y += rate * (w.y - a.y);
        a.z += rate * (w.z - a.z);
        a.w += rate * (w.w - a.w);
        average[i] = a;
        served[2 * i] = __floats2half2_rn(a.x, a.y);
        served[2 * i + 1] = __floats2half2_rn(a.z, a.w);
    }
}

// A sensor's rows hold two 12-bit pixels in every three bytes.
extern "C" __global__ void unpack_raw12(const uint8_t* __restrict__ raw,
                                        ushort2* __restrict__ pixels, int pairs, int height,
                                        int pitch) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= pairs || y >= height) return;
    const uint8_t* p = raw + (size_t)y * pitch + 3 * x;
    unsigned low = p[2];
    pixels[(size_t)y * pairs + x] = make_ushort2(p[0] << 4 | (low & 15), p[1] << 4 | low >> 4);
}

// Gathers and scatters

// Linear blend skinning: four bones a vertex, each a 3x4 matrix.
extern "C" __global__ void skin_vertices(const float* __restrict__ rest,
                                         const ushort4* __restrict__ joints,
                                         const float4* __restrict__ weights,
                                         const float4* __restrict__ bones,
                                         float* __restrict__ posed, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n) return;
    float x = rest[3 * v], y = rest[3 * v + 1], z = rest[3 * v + 2];
    ushort4 j = joints[v];
    float4 w = weights[v];
    int joint[4] = {j.x, j.y, j.z, j.w};
    float weight[4] = {w.x, w.y, w.z, w.w}, sum[3] = {};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int r = 0; r < 3; ++r) {
            float4 m = bones[3 * joint[k] + r];
            sum[r] += weight[k] * (m.x * x + m.y * y + m.z * z + m.w);
        }
    }
    for (int r = 0; r < 3; ++r) posed[3 * v + r] = sum[r];
}

// Each particle claims a slot in its cell's list of the latest to come.
extern "C" __global__ void build_cell_lists(const float4* __restrict__ positions, int* counts,
                                            int* members, float per_length, int side,
                                            int capacity, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float4 p = positions[i];
    int x = min(max((int)(p.x * per_length), 0), side - 1);
    int y = min(max((int)(p.y * per_length), 0), side - 1);
    int z = min(max((int)(p.z * per_length), 0), side - 1);
    int cell = (z * side + y) * side + x;
    int slot = atomicAdd(&counts[cell], 1);
    members[cell * capacity + slot % capacity] = i;
}

// Stencils and convolutions

// Streams and collides a periodic D2Q9 lattice, stored as departures from the fluid at rest.
extern "C" __global__ void lattice_boltzmann_step(const float* __restrict__ now,
                                                  float* __restrict__ next, int nx, int ny,
                                                  float omega) {
    const int cx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
    const int cy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    if (x >= nx) return;
    int columns[3] = {x == 0 ? nx - 1 : x - 1, x, x == nx - 1 ? 0 : x + 1};
    int rows[3] = {y == 0 ? ny - 1 : y - 1, y, y == ny - 1 ? 0 : y + 1};
    float f[9], excess = 0.f, ux = 0.f, uy = 0.f;
#pragma unroll
    for (int q = 0; q < 9; ++q) {
        f[q] = now[(q * ny + rows[1 - cy[q]]) * nx + columns[1 - cx[q]]];
        excess += f[q];
        ux += cx[q] * f[q];
        uy += cy[q] * f[q];
    }
    float density = 1.f + excess;
    ux /= density;
    uy /= density;
    float kinetic = 1.5f * (ux * ux + uy * uy);
#pragma unroll
    for (int q = 0; q < 9; ++q) {
        float weight = q == 0 ? 4.f / 9 : q < 5 ? 1.f / 9 : 1.f / 36;
        float along = 3.f * (cx[q] * ux + cy[q] * uy);
        float balanced = weight * (excess + density * (along + 0.5f * along * along - kinetic));
        next[(q * ny + y) * nx + x] = f[q] + omega * (balanced - f[q]);
    }
}

// Bilinear demosaicing of a 12-bit RGGB mosaic. Blocks are 16x8, and a thread makes 2x2 pixels.
extern "C" __global__ void demosaic_bayer(const uint16_t* __restrict__ mosaic,
                                          uchar4* __restrict__ rgba, int width, int height) {
    __shared__ uint16_t tile[18][34];
    int left = blockIdx.x * 32, top = blockIdx.y * 16;
    for (int i = threadIdx.y * 16 + threadIdx.x; i < 18 * 34; i += 128) {
        int x = abs(left + i % 34 - 1), y = abs(top + i / 34 - 1);
        if (x >= width) x = 2 * width - 2 - x;
        if (y >= height) y = 2 * height - 2 - y;
        tile[i / 34][i % 34] = mosaic[y * width + x];
    }
    __syncthreads();
    if (left + 2 * threadIdx.x >= width || top + 2 * threadIdx.y >= height) return;
#pragma unroll
    for (int dy = 0; dy < 2; ++dy) {
#pragma unroll
        for (int dx = 0; dx < 2; ++dx) {
            int x = 2 * threadIdx.x + dx + 1, y = 2 * threadIdx.y + dy + 1;
            int own = tile[y][x] >> 4;
            int across = tile[y][x - 1] + tile[y][x + 1], down = tile[y - 1][x] + tile[y + 1][x];
            int corners = tile[y - 1][x - 1] + tile[y - 1][x + 1] + tile[y + 1][x - 1] +
                          tile[y + 1][x + 1];
            int in_row = dx == dy ? own : across >> 5;
            int green = dx == dy ? (across + down) >> 6 : own;
            int other = dx == dy ? corners >> 6 : down >> 5;
            rgba[(top + y - 1) * width + left + x - 1] =
                make_uchar4(dy ? other : in_row, green, dy ? in_row : other, 255);
        }
    }
}

// Scans

// The nesting depth after each character. A block walks one document, four characters a thread.
extern "C" __global__ void bracket_depths(const uchar4* __restrict__ text,
                                          short4* __restrict__ depths, int quads) {
    __shared__ int warp_totals[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    size_t document = (size_t)blockIdx.x * quads;
    auto step = [](uint8_t c) { return (c == '{' || c == '[') - (c == '}' || c == ']'); };
    int carry = 0;
    for (int start = 0; start < quads; start += blockDim.x) {
        int i = start + threadIdx.x;
        uchar4 c = i < quads ? text[document + i] : make_uchar4(0, 0, 0, 0);
        int d0 = step(c.x), d1 = d0 + step(c.y), d2 = d1 + step(c.z), d3 = d2 + step(c.w);
        int running = d3;
#pragma unroll
        for (int delta = 1; delta < 32; delta *= 2) {
            int before = __shfl_up_sync(kAllLanes, running, delta);
            if (lane >= delta) running += before;
        }
        if (lane == 31) warp_totals[warp] = running;
        __syncthreads();
        int total = lane < warps ? warp_totals[lane] : 0;
        int base = carry + __reduce_add_sync(kAllLanes, lane < warp ? total : 0) + running - d3;
        carry += __reduce_add_sync(kAllLanes, total);
        if (i < quads) {
            depths[document + i] = make_short4(base + d0, base + d1, base + d2, base + d3);
        }
        __syncthreads();
    }
}

__device__ __forceinline__ float log_add(float a, float b) {
    return fmaxf(a, b) + __logf(1.f + __expf(-fabsf(a - b)));
}

// A warp takes each row.
extern "C" __global__ void log_cumsum_exp(const float* __restrict__ x, float* __restrict__ y,
                                          int rows, int n) {
    constexpr float kNothing = -1e30f;
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float carry = kNothing;
    for (int start = 0; start < n; start += 32) {
        int column = start + lane;
        float v = column < n ? x[(size_t)row * n + column] : kNothing;
#pragma unroll
        for (int delta = 1; delta < 32; delta *= 2) {
            float before = __shfl_up_sync(kAllLanes, v, delta);
            if (lane >= delta) v = log_add(v, before);
        }
        v = log_add(v, carry);
        if (column < n) y[(size_t)row * n + column] = v;
        carry = __shfl_sync(kAllLanes, v, 31);
    }
}

// Histograms

// Local binary patterns of each 32x32 cell, in an image with a border of one. Blocks are 32x8.
extern "C" __global__ void binary_pattern_cells(const uint8_t* __restrict__ image,
                                                float* __restrict__ features, int pitch) {
    __shared__ int bins[256];
    int t = threadIdx.y * 32 + threadIdx.x;
    bins[t] = 0;
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) {
        const uint8_t* p =
            image + (blockIdx.y * 32 + y + 1) * pitch + blockIdx.x * 32 + threadIdx.x + 1;
        int c = *p;
        int code = (p[-pitch - 1] >= c) | (p[-pitch] >= c) << 1 | (p[-pitch + 1] >= c) << 2 |
                   (p[1] >= c) << 3 | (p[pitch + 1] >= c) << 4 | (p[pitch] >= c) << 5 |
                   (p[pitch - 1] >= c) << 6 | (p[-1] >= c) << 7;
        atomicAdd(&bins[code], 1);
    }
    __syncthreads();
    features[(blockIdx.y * gridDim.x + blockIdx.x) * 256 + t] = bins[t] * (1.f / 1024);
}

// Counts and revenue of the orders in a range of days, for each of at most 512 shops.
extern "C" __global__ void sales_by_shop(const int* __restrict__ day,
                                         const short* __restrict__ shop,
                                         const int* __restrict__ cents, unsigned* orders,
                                         unsigned long long* revenue, int first, int last,
                                         int shops, int n) {
    __shared__ unsigned block_orders[512], block_revenue[512];
    for (int s = threadIdx.x; s < shops; s += blockDim.x) block_orders[s] = block_revenue[s] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        int d = day[i];
        if (d < first || d > last) continue;
        int s = shop[i];
        atomicAdd(&block_orders[s], 1u);
        atomicAdd(&block_revenue[s], (unsigned)cents[i]);
    }
    __syncthreads();
    for (int s = threadIdx.x; s < shops; s += blockDim.x) {
        if (block_orders[s] == 0) continue;
        atomicAdd(&orders[s], block_orders[s]);
        atomicAdd(&revenue[s], (unsigned long long)block_revenue[s]);
    }
}

// Row and column reductions

// The soft Dice score of each mask, from its logits. A block takes each mask.
extern "C" __global__ void dice_scores(const half2* __restrict__ logits,
                                       const uchar2* __restrict__ truth,
                                       float* __restrict__ scores, int pairs) {
    __shared__ float2 partial[32];
    size_t base = (size_t)blockIdx.x * pairs;
    float overlap = 0.f, area = 0.f;
    for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
        float2 z = __half22float2(logits[base + i]);
        uchar2 t = truth[base + i];
        float p = __fdividef(1.f, 1.f + __expf(-z.x)), q = __fdividef(1.f, 1.f + __expf(-z.y));
        overlap += p * t.x + q * t.y;
        area += p + q + (t.x + t.y);
    }
    for (int delta = 16; delta > 0; delta /= 2) {
        overlap += __shfl_down_sync(kAllLanes, overlap, delta);
        area += __shfl_down_sync(kAllLanes, area, delta);
    }
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = make_float2(overlap, area);
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int w = 1; w < blockDim.x / 32; ++w) {
        overlap += partial[w].x;
        area += partial[w].y;
    }
    scores[blockIdx.x] = (2.f * overlap + 1.f) / (area + 1.f);
}

// The least-squares slope of each column against time. Blocks are 32x16.
extern "C" __global__ void column_trends(const double* __restrict__ series,
                                         double* __restrict__ means, double* __restrict__ slopes,
                                         int steps, int n) {
    __shared__ double sums[16][32], moments[16][32];
    int tx = threadIdx.x, ty = threadIdx.y, column = blockIdx.x * 32 + tx;
    double middle = 0.5 * (steps - 1), sum = 0, moment = 0;
    if (column < n) {
        for (int t = ty; t < steps; t += 16) {
            double v = series[(size_t)t * n + column];
            sum += v;
            moment += (t - middle) * v;
        }
    }
    sums[ty][tx] = sum;
    moments[ty][tx] = moment;
    __syncthreads();
    for (int reach = 8; reach > 0; reach /= 2) {
        if (ty < reach) {
            sums[ty][tx] += sums[ty + reach][tx];
            moments[ty][tx] += moments[ty + reach][tx];
        }
        __syncthreads();
    }
    if (ty == 0 && column < n) {
        means[column] = sums[0][tx] / steps;
        slopes[column] = 12 * moments[0][tx] / (steps * ((double)steps * steps - 1));
    }
}

// Tiled matrix products

// silu(x gate) * (x up), in tiles of 32x64. Blocks are 16x8, and a thread makes 4x4 outputs.
extern "C" __global__ void __launch_bounds__(128)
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
extern "C" __global__ void block_sparse_product(const float* __restrict__ blocks,
                                                const int* __restrict__ block_columns,
                                                const float* __restrict__ dense,
                                                float* __restrict__ out, int per_row, int n) {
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

// Divergent loops

// The even-odd rule for each point and its candidate polygon, which has 3 + extra corners.
extern "C" __global__ void points_in_polygons(const float2* __restrict__ points,
                                              const int* __restrict__ candidate,
                                              const float2* __restrict__ corners,
                                              const int* __restrict__ extra,
                                              uint8_t* __restrict__ inside, int stride, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float2 p = points[i];
    int polygon = candidate[i], count = 3 + extra[polygon];
    const float2* ring = corners + (size_t)polygon * stride;
    float2 a = ring[count - 1];
    bool odd = false;
    for (int k = 0; k < count; ++k) {
        float2 b = ring[k];
        if ((a.y > p.y) != (b.y > p.y) && p.x < a.x + (p.y - a.y) * (b.x - a.x) / (b.y - a.y)) {
            odd = !odd;
        }
        a = b;
    }
    inside[i] = odd;
}

// Van der Pol oscillators of differing damping, by Heun's method with a controlled step.
extern "C" __global__ void adaptive_oscillators(const int* __restrict__ damping_percent,
                                                float2* __restrict__ states,
                                                int* __restrict__ attempts, float duration,
                                                float tolerance, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float mu = 0.01f * damping_percent[i], x = 2.f, v = 0.f, left = duration, h = 0.05f;
    int tried = 0;
    while (left > 0.f && tried < 1000) {
        h = fminf(h, left);
        float a = mu * (1.f - x * x) * v - x;
        float x1 = x + h * v, v1 = v + h * a;
        float a1 = mu * (1.f - x1 * x1) * v1 - x1;
        float error = 0.5f * h * fmaxf(fabsf(v1 - v), fabsf(a1 - a));
        if (error <= tolerance) {
            x += 0.5f * h * (v + v1);
            v += 0.5f * h * (a + a1);
            left -= h;
        }
        h *= fminf(2.f, fmaxf(0.2f, 0.9f * sqrtf(tolerance / (error + 1e-12f))));
        ++tried;
    }
    states[i] = make_float2(x, v);
    attempts[i] = tried;
}
