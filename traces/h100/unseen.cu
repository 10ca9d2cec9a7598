// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

constexpr unsigned kAllLanes = 0xffffffffu;

// Copies

// Copies a window out of a pitched surface, 16 bytes a thread; x and widths count vectors.
extern "C" __global__ void crop_pitched_window(const uint4* __restrict__ src,
                                               uint4* __restrict__ dst, int src_pitch, int left,
                                               int top, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    dst[(size_t)y * width + x] = src[(size_t)(y + top) * src_pitch + left + x];
}

// Turns interleaved BGR bytes into three planes of RGB floats between 0 and 1.
extern "C" __global__ void bgr_to_planes(const uint8_t* image, float* planes, int pixels) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels; i += blockDim.x * gridDim.x) {
        const uint8_t* pixel = image + 3 * i;
        uint8_t b = pixel[0], g = pixel[1], r = pixel[2];
        planes[i] = r * (1.0f / 255.0f);
        planes[pixels + i] = g * (1.0f / 255.0f);
        planes[2 * pixels + i] = b * (1.0f / 255.0f);
    }
}

// Gathers and scatters

// Writes each token's keys and values to its slot of a cache laid out [page][head][16][dim].
extern "C" __global__ void paged_cache_write(const __half2* __restrict__ keys,
                                             const __half2* __restrict__ values,
                                             const int64_t* __restrict__ slots,
                                             __half2* __restrict__ key_cache,
                                             __half2* __restrict__ value_cache, int heads,
                                             int head_pairs) {
    constexpr int kPageSize = 16;
    const int64_t token = blockIdx.x;
    const int64_t slot = slots[token];
    if (slot < 0) return;
    const int64_t page = slot / kPageSize;
    const int64_t row = slot % kPageSize;
    const int n = heads * head_pairs;
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        const int head = i / head_pairs;
        const int pair = i % head_pairs;
        const int64_t to = ((page * heads + head) * kPageSize + row) * head_pairs + pair;
        key_cache[to] = keys[token * n + i];
        value_cache[to] = values[token * n + i];
    }
}

// Reads both ends of each spring and adds its Hooke force to the two particles.
extern "C" __global__ void spring_force_scatter(const int2* springs, const float4* positions,
                                                float* forces, float stiffness, float rest_length,
                                                int count) {
    int s = blockIdx.x * blockDim.x + threadIdx.x;
    if (s >= count) return;
    int2 ends = springs[s];
    float4 a = positions[ends.x];
    float4 b = positions[ends.y];
    float dx = b.x - a.x, dy = b.y - a.y, dz = b.z - a.z;
    float length = sqrtf(dx * dx + dy * dy + dz * dz);
    if (length < 1e-6f) return;
    float f = stiffness * (length - rest_length) / length;
    atomicAdd(&forces[3 * ends.x + 0], f * dx);
    atomicAdd(&forces[3 * ends.x + 1], f * dy);
    atomicAdd(&forces[3 * ends.x + 2], f * dz);
    atomicAdd(&forces[3 * ends.y + 0], -f * dx);
    atomicAdd(&forces[3 * ends.y + 1], -f * dy);
    atomicAdd(&forces[3 * ends.y + 2], -f * dz);
}

// Stencils and convolutions

// Sobel gradient strength of a grey image, from a 32 x 8 shared tile with a clamped halo.
extern "C" __global__ void sobel_edge_strength(const unsigned char* in, unsigned char* out,
                                               int width, int height) {
    __shared__ unsigned char tile[10][34];
    int x0 = blockIdx.x * 32, y0 = blockIdx.y * 8;
    for (int i = threadIdx.y * 32 + threadIdx.x; i < 10 * 34; i += 256) {
        int r = i / 34, c = i % 34;
        int sx = min(max(x0 + c - 1, 0), width - 1);
        int sy = min(max(y0 + r - 1, 0), height - 1);
        tile[r][c] = in[sy * width + sx];
    }
    __syncthreads();

    int tx = threadIdx.x, ty = threadIdx.y;
    if (x0 + tx < width && y0 + ty < height) {
        int gx = tile[ty][tx + 2] + 2 * tile[ty + 1][tx + 2] + tile[ty + 2][tx + 2] -
                 tile[ty][tx] - 2 * tile[ty + 1][tx] - tile[ty + 2][tx];
        int gy = tile[ty + 2][tx] + 2 * tile[ty + 2][tx + 1] + tile[ty + 2][tx + 2] -
                 tile[ty][tx] - 2 * tile[ty][tx + 1] - tile[ty][tx + 2];
        out[(y0 + ty) * width + x0 + tx] = min(abs(gx) + abs(gy), 255);
    }
}

// One leapfrog step of the 3D wave equation, fourth order in space, on the interior points.
extern "C" __global__ void acoustic_wave_step(const double* __restrict__ previous,
                                              const double* __restrict__ u,
                                              const float* __restrict__ speed,
                                              double* __restrict__ next, float dt_over_h, int nx,
                                              int ny, int nz) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    const int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < 2 || y < 2 || z < 2 || x >= nx - 2 || y >= ny - 2 || z >= nz - 2) return;
    const size_t sy = nx, sz = (size_t)nx * ny;
    const size_t i = z * sz + y * sy + x;
    const double inner = u[i - 1] + u[i + 1] + u[i - sy] + u[i + sy] + u[i - sz] + u[i + sz];
    const double outer =
        u[i - 2] + u[i + 2] + u[i - 2 * sy] + u[i + 2 * sy] + u[i - 2 * sz] + u[i + 2 * sz];
    const double laplacian = -7.5 * u[i] + (4.0 / 3.0) * inner - (1.0 / 12.0) * outer;
    const double courant = speed[i] * dt_over_h;
    next[i] = 2.0 * u[i] - previous[i] + courant * courant * laplacian;
}

// Depthwise 5 x 5 convolution with zero padding, bias and ReLU6; blockIdx.z is the channel.
extern "C" __global__ void depthwise_conv_relu6(const float* __restrict__ in,
                                                const float* __restrict__ weights,
                                                const float* __restrict__ bias,
                                                float* __restrict__ out, int height, int width) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    const int c = blockIdx.z;
    if (x >= width || y >= height) return;
    const float* plane = in + c * height * width;
    const float* filter = weights + c * 25;
    float sum = bias[c];
#pragma unroll
    for (int ky = 0; ky < 5; ++ky) {
#pragma unroll
        for (int kx = 0; kx < 5; ++kx) {
            const int iy = y + ky - 2, ix = x + kx - 2;
            if (iy >= 0 && iy < height && ix >= 0 && ix < width) {
                sum += filter[ky * 5 + kx] * plane[iy * width + ix];
            }
        }
    }
    out[(c * height + y) * width + x] = fminf(fmaxf(sum, 0.0f), 6.0f);
}

// Scans

static __device__ __forceinline__ int warp_running_total(int value, int lane) {
#pragma unroll
    for (int step = 1; step < 32; step <<= 1) {
        int below = __shfl_up_sync(kAllLanes, value, step);
        if (lane >= step) value += below;
    }
    return value;
}

// Exclusive scan of bucket sizes, four a thread, within each block; also writes block totals.
extern "C" __global__ void bucket_start_offsets(const int4* __restrict__ sizes,
                                                int4* __restrict__ starts,
                                                int* __restrict__ block_totals, unsigned quads) {
    __shared__ int warp_totals[32];
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    const int4 v = i < quads ? sizes[i] : make_int4(0, 0, 0, 0);
    const int mine = v.x + v.y + v.z + v.w;
    const int inclusive = warp_running_total(mine, lane);
    if (lane == 31) warp_totals[warp] = inclusive;
    __syncthreads();
    if (warp == 0) {
        int total = lane < (blockDim.x >> 5) ? warp_totals[lane] : 0;
        warp_totals[lane] = warp_running_total(total, lane);
    }
    __syncthreads();
    const int base = inclusive - mine + (warp > 0 ? warp_totals[warp - 1] : 0);
    if (i < quads) starts[i] = make_int4(base, base + v.x, base + v.x + v.y, base + mine - v.w);
    if (threadIdx.x == blockDim.x - 1) block_totals[blockIdx.x] = base + mine;
}

// Generalised advantage estimates: each thread scans one environment's rollout backwards.
extern "C" __global__ void rollout_advantage_scan(const float* rewards, const float* values,
                                                  const uint8_t* done, float* advantages,
                                                  float gamma, float lambda, int steps, int envs) {
    int env = blockIdx.x * blockDim.x + threadIdx.x;
    if (env >= envs) return;
    float next_value = values[steps * envs + env];
    float advantage = 0.0f;
    for (int t = steps - 1; t >= 0; --t) {
        int i = t * envs + env;
        float alive = done[i] ? 0.0f : 1.0f;
        float value = values[i];
        float delta = rewards[i] + gamma * next_value * alive - value;
        advantage = delta + gamma * lambda * alive * advantage;
        advantages[i] = advantage;
        next_value = value;
    }
}

// Histograms

// Counts the 256 luma levels of an RGBA image in shared memory, then merges the blocks.
extern "C" __global__ void luma_level_counts(const uchar4* __restrict__ image,
                                             unsigned* __restrict__ counts, int pixels) {
    __shared__ unsigned bins[256];
    for (int b = threadIdx.x; b < 256; b += blockDim.x) bins[b] = 0;
    __syncthreads();
    const size_t stride = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < pixels; i += stride) {
        const uchar4 p = image[i];
        atomicAdd(&bins[(77 * p.x + 150 * p.y + 29 * p.z) >> 8], 1u);
    }
    __syncthreads();
    for (int b = threadIdx.x; b < 256; b += blockDim.x) {
        if (bins[b]) atomicAdd(&counts[b], bins[b]);
    }
}

// Adds each (label, prediction) pair to a global confusion matrix, skipping the ignored label.
extern "C" __global__ void confusion_matrix_update(const int64_t* labels,
                                                   const int64_t* predictions,
                                                   unsigned long long* matrix, int classes,
                                                   int ignored, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int64_t label = labels[i];
        if (label != ignored) atomicAdd(&matrix[label * classes + predictions[i]], 1ULL);
    }
}

// Row and column reductions

// Log of the sum of exponentials of each row of half logits; one block a row, two passes.
extern "C" __global__ void logits_log_partition(const __half* __restrict__ logits,
                                                float* __restrict__ out, int cols) {
    __shared__ float maxima[32], sums[32];
    const __half* row = logits + (size_t)blockIdx.x * cols;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;

    float top = -INFINITY;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) top = fmaxf(top, __half2float(row[c]));
    for (int d = 16; d > 0; d /= 2) top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, d));
    if (lane == 0) maxima[warp] = top;
    __syncthreads();
    top = lane < warps ? maxima[lane] : -INFINITY;
    for (int d = 16; d > 0; d /= 2) top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, d));

    float sum = 0.0f;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += __expf(__half2float(row[c]) - top);
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(kAllLanes, sum, d);
    if (lane == 0) sums[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = lane < warps ? sums[lane] : 0.0f;
        for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(kAllLanes, sum, d);
        if (lane == 0) out[blockIdx.x] = top + logf(sum);
    }
}

// Mean and variance of each column; a 32 x 16 block owns 32 columns and folds in shared memory.
extern "C" __global__ void feature_mean_variance(const float* x, float* mean, float* variance,
                                                 int rows, int cols) {
    __shared__ float sums[16][32], squares[16][32];
    int tx = threadIdx.x, ty = threadIdx.y;
    int col = blockIdx.x * 32 + tx;
    float sum = 0.0f, square = 0.0f;
    if (col < cols) {
#pragma unroll 4
        for (int r = ty; r < rows; r += 16) {
            float v = x[r * cols + col];
            sum += v;
            square += v * v;
        }
    }
    sums[ty][tx] = sum;
    squares[ty][tx] = square;
    __syncthreads();
    for (int half = 8; half > 0; half >>= 1) {
        if (ty < half) {
            sums[ty][tx] += sums[ty + half][tx];
            squares[ty][tx] += squares[ty + half][tx];
        }
        __syncthreads();
    }
    if (ty == 0 && col < cols) {
        float m = sums[0][tx] / rows;
        mean[col] = m;
        variance[col] = squares[0][tx] / rows - m * m;
    }
}

// Tiled matrix products

// out = x w^T + bias in 64 x 64 x 16 tiles, 4 x 4 a thread; sizes are whole numbers of tiles.
extern "C" __global__ void linear_layer_forward(const float* __restrict__ x,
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
extern "C" __global__ void batched_double_product(const double* a, const double* b, double* c,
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

// Divergent loops

static __device__ float torus_scene_distance(float x, float y, float z) {
    float ring = sqrtf(x * x + z * z) - 1.0f;
    float torus = sqrtf(ring * ring + y * y) - 0.35f;
    return fminf(torus, y + 0.6f);
}

// Sphere-traces a torus above a floor and writes the depth of each pixel.
extern "C" __global__ void torus_depth_march(float* depth, int width, int height, int max_steps) {
    int px = blockIdx.x * blockDim.x + threadIdx.x;
    int py = blockIdx.y * blockDim.y + threadIdx.y;
    if (px >= width || py >= height) return;
    float dx = (2.0f * px - width) / height;
    float dy = (height - 2.0f * py) / height - 0.6f;
    float dz = 1.5f;
    float scale = rsqrtf(dx * dx + dy * dy + dz * dz);
    dx *= scale;
    dy *= scale;
    dz *= scale;
    float t = 0.0f;
    for (int step = 0; step < max_steps; ++step) {
        float d = torus_scene_distance(t * dx, 1.2f + t * dy, -2.8f + t * dz);
        if (d < 1e-3f || t > 20.0f) break;
        t += d;
    }
    depth[py * width + px] = t;
}

// Composites each ray's own number of samples front to back, stopping once it is opaque.
extern "C" __global__ void composite_ray_samples(const int* __restrict__ sample_counts,
                                                 const float4* __restrict__ samples,
                                                 float4* __restrict__ colors, float step_size,
                                                 int max_samples, int rays) {
    const int ray = blockIdx.x * blockDim.x + threadIdx.x;
    if (ray >= rays) return;
    const float4* mine = samples + (size_t)ray * max_samples;
    const int count = sample_counts[ray];
    float r = 0.0f, g = 0.0f, b = 0.0f, transmittance = 1.0f;
    for (int s = 0; s < count; ++s) {
        const float4 sample = mine[s];
        if (sample.w <= 0.0f) continue;
        const float alpha = 1.0f - __expf(-sample.w * step_size);
        const float weight = alpha * transmittance;
        r += weight * sample.x;
        g += weight * sample.y;
        b += weight * sample.z;
        transmittance *= 1.0f - alpha;
        if (transmittance < 1e-3f) break;
    }
    colors[ray] = make_float4(r, g, b, 1.0f - transmittance);
}

// Draws a Poisson count for each rate by multiplying xorshift uniforms, after Knuth.
extern "C" __global__ void poisson_photon_draws(const float* rates, int* photons, unsigned seed,
                                                unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    uint32_t state = (i ^ seed) * 2654435761u;
    state = ((state ^ (state >> 16)) * 0x85ebca6bu) | 1u;
    float limit = expf(-rates[i]);
    float product = 1.0f;
    int count = -1;
    do {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        product *= (state >> 8) * (1.0f / 16777216.0f);
        ++count;
    } while (product > limit);
    photons[i] = count;
}
