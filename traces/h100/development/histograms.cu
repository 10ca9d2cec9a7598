// Histograms.
#include "common.cuh"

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

KERNEL histogram_per_warp(const int* __restrict__ keys, unsigned* __restrict__ bins, int n) {
    __shared__ unsigned local[8][128];
    for (int i = threadIdx.x; i < 8 * 128; i += blockDim.x) local[i / 128][i % 128] = 0;
    __syncthreads();
    unsigned* mine = local[threadIdx.x / 32];
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&mine[keys[i]], 1u);
    __syncthreads();
    if (threadIdx.x < 128) {
        unsigned total = 0;
        for (int w = 0; w < 8; ++w) total += local[w][threadIdx.x];
        atomicAdd(&bins[threadIdx.x], total);
    }
}

KERNEL histogram_joint(const int2* __restrict__ pairs, int* bins, int side, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int2 p = pairs[i];
        atomicAdd(bins + p.y * side + p.x, 1);
    }
}

KERNEL histogram_log2(const unsigned* sizes, unsigned* bins, int n) {
    __shared__ unsigned local[33];
    if (threadIdx.x < 33) local[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&local[32 - __clz(sizes[i])], 1u);
    __syncthreads();
    if (threadIdx.x < 33 && local[threadIdx.x]) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

KERNEL histogram_rgba(const uchar4* __restrict__ pixels, unsigned* __restrict__ bins, int n) {
    __shared__ unsigned local[768];
    for (int i = threadIdx.x; i < 768; i += blockDim.x) local[i] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        uchar4 p = pixels[i];
        atomicAdd(&local[p.x], 1u);
        atomicAdd(&local[256 + p.y], 1u);
        atomicAdd(&local[512 + p.z], 1u);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 768; i += blockDim.x) atomicAdd(&bins[i], local[i]);
}

KERNEL histogram_matched(const int* __restrict__ labels, int* counts, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned active = __ballot_sync(ALL, i < n);
    if (i >= n) return;
    int label = labels[i];
    unsigned peers = __match_any_sync(active, label);
    if ((threadIdx.x & 31) == __ffs(peers) - 1) atomicAdd(&counts[label], __popc(peers));
}

KERNEL histogram_cubed(const int* samples, unsigned long long* bins, int count, int n,
                       float scale) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float u = samples[i] * scale;
        atomicAdd(&bins[min((int)(u * u * u * count), count - 1)], 1ull);
    }
}

KERNEL count_digits_of_keys(const uint4* __restrict__ keys, unsigned* __restrict__ counts,
                            int shift, int each) {
    __shared__ unsigned local[256];
    local[threadIdx.x] = 0;
    __syncthreads();
    for (int j = 0; j < each; ++j) {
        uint4 k = keys[(blockIdx.x * each + j) * 256 + threadIdx.x];
        atomicAdd(&local[k.x >> shift & 255], 1u);
        atomicAdd(&local[k.y >> shift & 255], 1u);
        atomicAdd(&local[k.z >> shift & 255], 1u);
        atomicAdd(&local[k.w >> shift & 255], 1u);
    }
    __syncthreads();
    counts[threadIdx.x * gridDim.x + blockIdx.x] = local[threadIdx.x];
}

KERNEL gradient_bins(const uint8_t* __restrict__ bin, const float2* __restrict__ gradient,
                     float* sums, int n) {
    __shared__ float local[128];
    if (threadIdx.x < 128) local[threadIdx.x] = 0.0f;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        int b = bin[(size_t)blockIdx.y * n + i];
        float2 g = gradient[i];
        atomicAdd(&local[2 * b], g.x);
        atomicAdd(&local[2 * b + 1], g.y);
    }
    __syncthreads();
    if (threadIdx.x < 128) atomicAdd(&sums[blockIdx.y * 128 + threadIdx.x], local[threadIdx.x]);
}

KERNEL histogram_of_gaps(const int* __restrict__ times, unsigned* bins, int width, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i + 1 >= n) return;
    atomicAdd(&bins[abs(times[i + 1] - times[i]) / width], 1u);
}

KERNEL tile_histograms(const unsigned char* __restrict__ image, int* __restrict__ hist, int width,
                       int tile, int clip) {
    __shared__ int bins[256];
    int t = threadIdx.y * blockDim.x + threadIdx.x;
    bins[t] = 0;
    __syncthreads();
    for (int y = threadIdx.y; y < tile; y += blockDim.y) {
        const unsigned char* row = image + (blockIdx.y * tile + y) * width + blockIdx.x * tile;
        for (int x = threadIdx.x; x < tile; x += blockDim.x) atomicAdd(&bins[row[x]], 1);
    }
    __syncthreads();
    hist[(blockIdx.y * gridDim.x + blockIdx.x) * 256 + t] = min(bins[t], clip);
}

KERNEL hough_votes(const int2* points, int* votes, int n, int angles, int radii) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int2 p = points[i];
    float step = 3.14159265f / angles;
    for (int a = 0; a < angles; ++a) {
        float s, c;
        __sincosf(a * step, &s, &c);
        int r = __float2int_rn(p.x * c + p.y * s) + radii / 2;
        atomicAdd(&votes[a * radii + r], 1);
    }
}

KERNEL split_statistics(const unsigned char* __restrict__ bin_of,
                        const float2* __restrict__ gradients, float* hist, int rows) {
    __shared__ float sums[2 * 256];
    for (int b = threadIdx.x; b < 512; b += blockDim.x) sums[b] = 0.0f;
    __syncthreads();
    const unsigned char* feature = bin_of + (size_t)blockIdx.y * rows;
    for (int r = blockIdx.x * blockDim.x + threadIdx.x; r < rows; r += gridDim.x * blockDim.x) {
        int b = feature[r];
        float2 g = gradients[r];
        atomicAdd(&sums[2 * b], g.x);
        atomicAdd(&sums[2 * b + 1], g.y);
    }
    __syncthreads();
    for (int b = threadIdx.x; b < 512; b += blockDim.x)
        atomicAdd(&hist[blockIdx.y * 512 + b], sums[b]);
}

KERNEL pair_distances(const float4* __restrict__ atoms, unsigned long long* hist, int n,
                      float inv_width) {
    __shared__ float4 others[128];
    __shared__ unsigned bins[128];
    int t = threadIdx.x;
    float4 me = atoms[blockIdx.x * 128 + t];
    others[t] = atoms[blockIdx.y * 128 + t];
    bins[t] = 0;
    __syncthreads();
    int count = min(128, n - (int)blockIdx.y * 128);
    for (int j = 0; j < count; ++j) {
        float dx = me.x - others[j].x, dy = me.y - others[j].y, dz = me.z - others[j].z;
        int b = (int)(sqrtf(dx * dx + dy * dy + dz * dz) * inv_width);
        if (b < 128) atomicAdd(&bins[b], 1u);
    }
    __syncthreads();
    if (bins[t]) atomicAdd(&hist[t], (unsigned long long)bins[t]);
}

KERNEL count_kmers(const unsigned char* __restrict__ bases, unsigned* counts, int n, int k) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i + k > n) return;
    unsigned code = 0;
    for (int j = 0; j < k; ++j) code = code << 2 | (bases[i + j] & 3);
    atomicAdd(&counts[code], 1u);
}

KERNEL calibration_bins(const float4* __restrict__ activations, int* hist, int quads, float scale) {
    __shared__ int bins[2048];
    for (int b = threadIdx.x; b < 2048; b += blockDim.x) bins[b] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
        float4 v = activations[i];
        atomicAdd(&bins[min(__float2int_rz(fabsf(v.x) * scale), 2047)], 1);
        atomicAdd(&bins[min(__float2int_rz(fabsf(v.y) * scale), 2047)], 1);
        atomicAdd(&bins[min(__float2int_rz(fabsf(v.z) * scale), 2047)], 1);
        atomicAdd(&bins[min(__float2int_rz(fabsf(v.w) * scale), 2047)], 1);
    }
    __syncthreads();
    for (int b = threadIdx.x; b < 2048; b += blockDim.x)
        if (bins[b] > 0) atomicAdd(&hist[b], bins[b]);
}

KERNEL tally_private_columns(const int* __restrict__ labels, int* totals, int n) {
    __shared__ int counts[16][128];
    int t = threadIdx.x;
#pragma unroll
    for (int b = 0; b < 16; ++b) counts[b][t] = 0;
    for (int i = blockIdx.x * 128 + t; i < n; i += gridDim.x * 128) counts[labels[i]][t]++;
    __syncthreads();
    if (t < 16) {
        int sum = 0;
        for (int j = 0; j < 128; ++j) sum += counts[t][(j + t) & 127];
        atomicAdd(&totals[t], sum);
    }
}

// Local binary patterns of each 32x32 cell, in an image with a border of one. Blocks are 32x8.
KERNEL binary_pattern_cells(const uint8_t* __restrict__ image, float* __restrict__ features,
                            int pitch) {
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
KERNEL sales_by_shop(const int* __restrict__ day, const short* __restrict__ shop,
                     const int* __restrict__ cents, unsigned* orders, unsigned long long* revenue,
                     int first, int last, int shops, int n) {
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

// Bins the distances between two sets of 128 atoms in a periodic box; 128x8 threads.
KERNEL radial_distribution(const float4* __restrict__ atoms, unsigned long long* shells,
                           float box) {
    __shared__ float4 others[128];
    __shared__ unsigned counts[200];
    if (blockIdx.y > blockIdx.x) return;
    int t = threadIdx.y * 128 + threadIdx.x;
    if (t < 200) counts[t] = 0;
    if (t < 128) others[t] = atoms[blockIdx.y * 128 + t];
    float4 me = atoms[blockIdx.x * 128 + threadIdx.x];
    __syncthreads();
    float inverse = 1.0f / box;
    int partners = blockIdx.x == blockIdx.y ? threadIdx.x : 128;
    for (int j = threadIdx.y; j < partners; j += blockDim.y) {
        float dx = me.x - others[j].x, dy = me.y - others[j].y, dz = me.z - others[j].z;
        dx -= box * rintf(dx * inverse);
        dy -= box * rintf(dy * inverse);
        dz -= box * rintf(dz * inverse);
        int shell = (int)(sqrtf(dx * dx + dy * dy + dz * dz) * 400.0f * inverse);
        if (shell < 200) atomicAdd(&counts[shell], 1u);
    }
    __syncthreads();
    if (t < 200 && counts[t]) atomicAdd(&shells[t], (unsigned long long)counts[t]);
}

// A video waveform monitor: for each column of the picture, a histogram of 64 luma levels.
KERNEL waveform_monitor(const uchar4* __restrict__ picture, int* scope, int width, int height,
                        int band) {
    __shared__ int levels[64][32];
    for (int l = threadIdx.y; l < 64; l += blockDim.y) levels[l][threadIdx.x] = 0;
    __syncthreads();
    int x = blockIdx.x * 32 + threadIdx.x;
    int end = min(height, (int)(blockIdx.y + 1) * band);
    if (x < width) {
        for (int y = blockIdx.y * band + threadIdx.y; y < end; y += blockDim.y) {
            uchar4 p = picture[y * width + x];
            int luma = (54 * p.x + 183 * p.y + 19 * p.z) >> 8;
            atomicAdd(&levels[luma >> 2][threadIdx.x], 1);
        }
    }
    __syncthreads();
    for (int l = threadIdx.y; l < 64; l += blockDim.y) {
        int count = levels[l][threadIdx.x];
        if (count > 0) atomicAdd(&scope[l * width + x], count);
    }
}

// Counts the four bases seen at every reference position, skipping calls of low quality.
KERNEL pileup_base_counts(const uint8_t* bases, const uint8_t* quals, const int* starts,
                          unsigned* counts, long calls, int read_length, int min_quality) {
    long stride = (long)gridDim.x * blockDim.x;
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < calls; i += stride) {
        if (quals[i] < min_quality) continue;
        long read = i / read_length;
        long position = starts[read] + i % read_length;
        atomicAdd(&counts[4 * position + bases[i]], 1u);
    }
}

// Splits each cash flow's present value between the two tenor pillars around its payment day.
KERNEL cashflow_ladder(const int* __restrict__ days, const double* __restrict__ amounts,
                       double* ladder, int n, double rate) {
    const int pillars[12] = {0, 30, 91, 182, 365, 730, 1095, 1825, 2555, 3650, 7300, 10950};
    __shared__ double local[12];
    if (threadIdx.x < 12) local[threadIdx.x] = 0.0;
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int day = days[i];
        int k = 0;
        while (k < 10 && day >= pillars[k + 1]) k++;
        double pv = amounts[i] * exp(-rate * day / 365.0);
        double w = (double)(day - pillars[k]) / (pillars[k + 1] - pillars[k]);
        atomicAdd(&local[k], (1.0 - w) * pv);
        atomicAdd(&local[k + 1], w * pv);
    }
    __syncthreads();
    if (threadIdx.x < 12) atomicAdd(&ladder[threadIdx.x], local[threadIdx.x]);
}

static __device__ uint64_t mix_distinct_key(uint64_t h) {
    h = (h ^ (h >> 33)) * 0xff51afd7ed558ccdull;
    h = (h ^ (h >> 33)) * 0xc4ceb9fe1a85ec53ull;
    return h ^ (h >> 33);
}

// APPROX_COUNT_DISTINCT: 1024 HyperLogLog registers for each block, merged at the end.
KERNEL hyperloglog_sketch(const uint64_t* __restrict__ keys, size_t n, int* __restrict__ sketch) {
    __shared__ int ranks[1024];
    for (int r = threadIdx.x; r < 1024; r += blockDim.x) ranks[r] = 0;
    __syncthreads();
    size_t stride = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        uint64_t hash = mix_distinct_key(keys[i]);
        atomicMax(&ranks[hash >> 54], __clzll((hash << 10) | 512) + 1);
    }
    __syncthreads();
    for (int r = threadIdx.x; r < 1024; r += blockDim.x) {
        if (ranks[r] > 0) atomicMax(&sketch[r], ranks[r]);
    }
}

// ANALYZE: counts each column's values between 127 sorted bounds, with NaNs in a bin of their own.
KERNEL count_between_bounds(const float* table, const float* bounds, unsigned long long* counts,
                            int rows) {
    __shared__ float edge[127];
    __shared__ unsigned tally[129];
    int column = blockIdx.y;
    if (threadIdx.x < 127) edge[threadIdx.x] = bounds[threadIdx.x];
    if (threadIdx.x < 129) tally[threadIdx.x] = 0;
    __syncthreads();
    const float* values = table + (size_t)column * rows;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < rows; i += gridDim.x * blockDim.x) {
        float v = values[i];
        int bin = 0;
#pragma unroll
        for (int step = 64; step > 0; step >>= 1) {
            if (v >= edge[bin + step - 1]) bin += step;
        }
        atomicAdd(&tally[isnan(v) ? 128 : bin], 1u);
    }
    __syncthreads();
    if (threadIdx.x < 129 && tally[threadIdx.x] != 0) {
        atomicAdd(&counts[column * 129 + threadIdx.x], (unsigned long long)tally[threadIdx.x]);
    }
}

// Counts the 256 luma levels of an RGBA image in shared memory, then merges the blocks.
KERNEL luma_level_counts(const uchar4* __restrict__ image,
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
KERNEL confusion_matrix_update(const int64_t* labels,
                               const int64_t* predictions,
                               unsigned long long* matrix, int classes,
                               int ignored, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int64_t label = labels[i];
        if (label != ignored) atomicAdd(&matrix[label * classes + predictions[i]], 1ULL);
    }
}
