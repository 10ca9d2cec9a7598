// Scans.
#include "common.cuh"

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

KERNEL compact(const int* x, int* y, int* count) {
    int v = x[GLOBAL_ID];
    if (v > 0) y[atomicAdd(count, 1)] = v;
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

KERNEL scan_four_per_thread(const int4* __restrict__ in, int4* __restrict__ out,
                            int* __restrict__ totals) {
    __shared__ int sums[8];
    int i = blockIdx.x * 256 + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int4 v = in[i];
    v.y += v.x, v.z += v.y, v.w += v.z;
    int run = v.w;
#pragma unroll
    for (int d = 1; d < 32; d *= 2) {
        int other = __shfl_up_sync(ALL, run, d);
        if (lane >= d) run += other;
    }
    if (lane == 31) sums[warp] = run;
    __syncthreads();
    int base = run - v.w;
    for (int k = 0; k < warp; ++k) base += sums[k];
    out[i] = make_int4(v.x + base, v.y + base, v.z + base, v.w + base);
    if (threadIdx.x == 255) totals[blockIdx.x] = v.w + base;
}

KERNEL cumsum_columns(const float* in, float* out, int rows, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    if (c >= cols) return;
    float acc = 0.0f;
    for (int r = 0; r < rows; ++r) {
        acc += in[(size_t)r * cols + c];
        out[(size_t)r * cols + c] = acc;
    }
}

KERNEL scan_brent_kung(const float* x, float* y, int n) {
    __shared__ float s[1024];
    int i = 2 * blockIdx.x * blockDim.x + threadIdx.x;
    s[threadIdx.x] = i < n ? x[i] : 0.0f;
    s[threadIdx.x + blockDim.x] = i + blockDim.x < n ? x[i + blockDim.x] : 0.0f;
    for (unsigned stride = 1; stride <= blockDim.x; stride *= 2) {
        __syncthreads();
        unsigned at = (threadIdx.x + 1) * 2 * stride - 1;
        if (at < 1024) s[at] += s[at - stride];
    }
    for (int stride = 256; stride > 0; stride /= 2) {
        __syncthreads();
        unsigned at = (threadIdx.x + 1) * 2 * stride - 1;
        if (at + stride < 1024) s[at + stride] += s[at];
    }
    __syncthreads();
    if (i < n) y[i] = s[threadIdx.x];
    if (i + blockDim.x < n) y[i + blockDim.x] = s[threadIdx.x + blockDim.x];
}

KERNEL segmented_warp_scan(const float* __restrict__ x, const uint8_t* __restrict__ tags,
                           float* __restrict__ y, int n) {
    int lane = threadIdx.x & 31;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        unsigned heads = __ballot_sync(ALL, tags[i] == 0) | 1u;
        int first = 31 - __clz(heads & (ALL >> (31 - lane)));
        float v = x[i];
#pragma unroll
        for (int d = 1; d < 32; d <<= 1) {
            float other = __shfl_up_sync(ALL, v, d);
            if (lane - d >= first) v += other;
        }
        y[i] = v;
    }
}

KERNEL scan_coarsened(const int* in, int* out) {
    __shared__ int items[128 * 9], totals[128];
    int t = threadIdx.x, base = blockIdx.x * 128 * 9;
    for (int j = 0; j < 9; ++j) items[j * 128 + t] = in[base + j * 128 + t];
    __syncthreads();
    int sum = 0;
    for (int j = 0; j < 9; ++j) items[t * 9 + j] = sum += items[t * 9 + j];
    totals[t] = sum;
    for (int d = 1; d < 128; d *= 2) {
        __syncthreads();
        int other = t >= d ? totals[t - d] : 0;
        __syncthreads();
        totals[t] += other;
    }
    int before = totals[t] - sum;
    for (int j = 0; j < 9; ++j) items[t * 9 + j] += before;
    __syncthreads();
    for (int j = 0; j < 9; ++j) out[base + j * 128 + t] = items[j * 128 + t];
}

KERNEL discounted_returns(const float* __restrict__ reward, float* __restrict__ result, int steps,
                          int episodes, float gamma) {
    int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= episodes) return;
    float running = 0.0f;
    for (int t = steps - 1; t >= 0; --t) {
        running = reward[e * steps + t] + gamma * running;
        result[e * steps + t] = running;
    }
}

KERNEL radix_split_block(const unsigned* __restrict__ keys, unsigned* __restrict__ out, int bit) {
    __shared__ int counts[32];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5, base = blockIdx.x * 1024;
    unsigned key = keys[base + threadIdx.x];
    bool one = key >> bit & 1;
    unsigned votes = __ballot_sync(ALL, one);
    if (lane == 0) counts[warp] = __popc(votes);
    __syncthreads();
    if (warp == 0) {
        int c = counts[lane];
        for (int d = 1; d < 32; d <<= 1) {
            int other = __shfl_up_sync(ALL, c, d);
            if (lane >= d) c += other;
        }
        counts[lane] = c;
    }
    __syncthreads();
    int ones = (warp ? counts[warp - 1] : 0) + __popc(votes & ((1u << lane) - 1));
    out[base + (one ? 1024 - counts[31] + ones : threadIdx.x - ones)] = key;
}

KERNEL integral_rows(const uint8_t* __restrict__ image, unsigned* __restrict__ out, int w) {
    __shared__ unsigned sums[4];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    unsigned carry = 0;
    for (int x = threadIdx.x; x < w; x += 128) {
        unsigned v = image[blockIdx.x * w + x];
#pragma unroll
        for (int d = 1; d < 32; d <<= 1) {
            unsigned other = __shfl_up_sync(ALL, v, d);
            if (lane >= d) v += other;
        }
        if (lane == 31) sums[warp] = v;
        __syncthreads();
        v += carry;
        for (int k = 0; k < 4; ++k) {
            if (k < warp) v += sums[k];
            carry += sums[k];
        }
        out[blockIdx.x * w + x] = v;
        __syncthreads();
    }
}

KERNEL affine_recurrence(const float* a, const float* b, float* h) {
    __shared__ float2 s[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    float2 mine = make_float2(0.1f * a[i], b[i]);
    for (int d = 1; d < blockDim.x; d <<= 1) {
        s[t] = mine;
        __syncthreads();
        if (t >= d) mine = make_float2(mine.x * s[t - d].x, fmaf(mine.x, s[t - d].y, mine.y));
        __syncthreads();
    }
    h[i] = mine.y;
}

#define PADDED(i) ((i) + ((i) >> 5))

KERNEL prescan_padded(const int* in, int* out, int* totals, int n) {
    __shared__ int s[PADDED(512)];
    int t = threadIdx.x, base = blockIdx.x * n, offset = 1;
    s[PADDED(t)] = in[base + t];
    s[PADDED(t + n / 2)] = in[base + t + n / 2];
    for (int d = n >> 1; d > 0; d >>= 1, offset <<= 1) {
        __syncthreads();
        if (t < d) s[PADDED(offset * (2 * t + 2) - 1)] += s[PADDED(offset * (2 * t + 1) - 1)];
    }
    if (t == 0) totals[blockIdx.x] = s[PADDED(n - 1)], s[PADDED(n - 1)] = 0;
    for (int d = 1; d < n; d <<= 1) {
        offset >>= 1;
        __syncthreads();
        if (t < d) {
            int a = PADDED(offset * (2 * t + 1) - 1), b = PADDED(offset * (2 * t + 2) - 1);
            int held = s[a];
            s[a] = s[b];
            s[b] += held;
        }
    }
    __syncthreads();
    out[base + t] = s[PADDED(t)];
    out[base + t + n / 2] = s[PADDED(t + n / 2)];
}

KERNEL cdf_doubles(const double* __restrict__ p, double* __restrict__ cdf, int cols) {
    size_t base = (size_t)blockIdx.x * cols;
    double carry = 0.0;
    for (int first = 0; first < cols; first += 32) {
        int c = first + threadIdx.x;
        double v = c < cols ? fabs(p[base + c]) : 0.0;
        for (int d = 1; d < 32; d *= 2) {
            double other = __shfl_up_sync(ALL, v, d);
            if (threadIdx.x >= d) v += other;
        }
        if (c < cols) cdf[base + c] = carry + v;
        carry += __shfl_sync(ALL, v, 31);
    }
}

template <typename T>
__device__ __forceinline__ T warp_inclusive(T v, int lane) {
#pragma unroll
    for (int d = 1; d < 32; d <<= 1) {
        T up = __shfl_up_sync(ALL, v, d);
        if (lane >= d) v += up;
    }
    return v;
}

KERNEL delta_decode(const short* __restrict__ deltas, int* __restrict__ values, int pages,
                    int page_size) {
    int page = (blockIdx.x * blockDim.x + threadIdx.x) >> 5, lane = threadIdx.x & 31;
    if (page >= pages) return;
    size_t base = (size_t)page * page_size;
    int carry = 0;
    for (int i = lane; i < page_size; i += 32) {
        int v = carry + warp_inclusive<int>(deltas[base + i], lane);
        values[base + i] = v;
        carry = __shfl_sync(ALL, v, 31);
    }
}

KERNEL scan_raking(const float* in, float* out, float* totals) {
    __shared__ float s[32][17];
    int t = threadIdx.x, i = blockIdx.x * 512 + t;
    s[t >> 4][t & 15] = in[i];
    __syncthreads();
    if (t < 32) {
        float part[16], sum = 0.0f;
#pragma unroll
        for (int k = 0; k < 16; ++k) {
            part[k] = sum;
            sum += s[t][k];
        }
        float inclusive = warp_inclusive(sum, t);
#pragma unroll
        for (int k = 0; k < 16; ++k) s[t][k] = part[k] + (inclusive - sum);
        if (t == 31) totals[blockIdx.x] = inclusive;
    }
    __syncthreads();
    out[i] = s[t >> 4][t & 15];
}

KERNEL number_the_runs(const int* keys, int* run_ids, int n) {
    __shared__ int counts[32];
    int i = blockIdx.x * 1024 + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    bool head = i < n && (i == 0 || keys[i] != keys[i - 1]);
    unsigned heads = __ballot_sync(ALL, head);
    if (lane == 0) counts[warp] = __popc(heads);
    __syncthreads();
    if (warp == 0) {
        int own = counts[lane];
        counts[lane] = warp_inclusive(own, lane) - own;
    }
    __syncthreads();
    if (i < n) run_ids[i] = counts[warp] + __popc(heads & (ALL >> (31 - lane)));
}

KERNEL scan_sklansky(const int* in, int* out, int n) {
    __shared__ int s[512];
    int t = threadIdx.x, base = blockIdx.x * 512;
    s[t] = base + t < n ? in[base + t] : 0;
    s[t + 256] = base + t + 256 < n ? in[base + t + 256] : 0;
    for (int span = 1; span <= blockDim.x; span *= 2) {
        __syncthreads();
        int start = (t & ~(span - 1)) * 2 + span;
        s[start + (t & (span - 1))] += s[start - 1];
    }
    __syncthreads();
    if (base + t < n) out[base + t] = s[t];
    if (base + t + 256 < n) out[base + t + 256] = s[t + 256];
}

KERNEL ray_transmittance(const float* __restrict__ density, float* __restrict__ weights, int rays,
                         int samples, float step) {
    int ray = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
    if (ray >= rays) return;
    float through = 1.0f;
    for (int s = 0; s < samples; s += 32) {
        float keep = expf(-fmaxf(density[ray * samples + s + lane], 0.0f) * step), product = keep;
#pragma unroll
        for (int d = 1; d < 32; d *= 2) {
            float other = __shfl_up_sync(ALL, product, d);
            if (lane >= d) product *= other;
        }
        float before = __shfl_up_sync(ALL, product, 1);
        weights[ray * samples + s + lane] = through * (lane ? before : 1.0f) * (1.0f - keep);
        through *= __shfl_sync(ALL, product, 31);
    }
}

KERNEL string_offsets(const int2* __restrict__ lengths, longlong2* __restrict__ offsets,
                      int tiles) {
    __shared__ long long warp_totals[8];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    long long carry = 0;
    for (int tile = 0; tile < tiles; ++tile) {
        size_t i = ((size_t)blockIdx.x * tiles + tile) * 256 + threadIdx.x;
        int2 pair = lengths[i];
        long long own = (long long)pair.x + pair.y, sum = own;
        for (int d = 1; d < 32; d <<= 1) {
            long long other = __shfl_up_sync(ALL, sum, d);
            if (lane >= d) sum += other;
        }
        if (lane == 31) warp_totals[warp] = sum;
        __syncthreads();
        long long start = sum - own;
#pragma unroll
        for (int w = 0; w < 8; ++w) {
            if (w == warp) start += carry;
            carry += warp_totals[w];
        }
        offsets[i] = make_longlong2(start, start + pair.x);
        __syncthreads();
    }
}

KERNEL forward_fill(const float* prices, float* filled, int days, int assets) {
    int asset = blockIdx.x * blockDim.x + threadIdx.x;
    if (asset >= assets) return;
    float last = 0.0f;
#pragma unroll 4
    for (int day = 0; day < days; ++day) {
        float p = prices[(size_t)day * assets + asset];
        if (p > 0.0f) last = p;
        filled[(size_t)day * assets + asset] = last;
    }
}

// The nesting depth after each character. A block walks one document, four characters a thread.
KERNEL bracket_depths(const uchar4* __restrict__ text, short4* __restrict__ depths, int quads) {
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
            int before = __shfl_up_sync(ALL, running, delta);
            if (lane >= delta) running += before;
        }
        if (lane == 31) warp_totals[warp] = running;
        __syncthreads();
        int total = lane < warps ? warp_totals[lane] : 0;
        int base = carry + __reduce_add_sync(ALL, lane < warp ? total : 0) + running - d3;
        carry += __reduce_add_sync(ALL, total);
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
KERNEL log_cumsum_exp(const float* __restrict__ x, float* __restrict__ y, int rows, int n) {
    constexpr float kNothing = -1e30f;
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float carry = kNothing;
    for (int start = 0; start < n; start += 32) {
        int column = start + lane;
        float v = column < n ? x[(size_t)row * n + column] : kNothing;
#pragma unroll
        for (int delta = 1; delta < 32; delta *= 2) {
            float before = __shfl_up_sync(ALL, v, delta);
            if (lane >= delta) v = log_add(v, before);
        }
        v = log_add(v, carry);
        if (column < n) y[(size_t)row * n + column] = v;
        carry = __shfl_sync(ALL, v, 31);
    }
}

// Unwraps the phase of each trace by counting the whole turns before every sample; 256 threads.
KERNEL unwrap_phase(const float* wrapped, float* unwrapped, int length) {
    __shared__ int warp_turns[8];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const float* trace = wrapped + (size_t)blockIdx.x * length;
    int carried = 0;
    for (int start = 0; start < length; start += 256) {
        int i = start + threadIdx.x;
        float phase = 0.0f, jump = 0.0f;
        if (i < length) {
            phase = trace[i];
            if (i > 0) jump = phase - trace[i - 1];
        }
        unsigned down = __ballot_sync(ALL, jump > 3.14159265f);
        unsigned up = __ballot_sync(ALL, jump < -3.14159265f);
        unsigned so_far = ALL >> (31 - lane);
        int turns = __popc(up & so_far) - __popc(down & so_far);
        if (lane == 31) warp_turns[warp] = turns;
        __syncthreads();
        turns += carried;
        for (int w = 0; w < 8; ++w) {
            if (w < warp) turns += warp_turns[w];
            carried += warp_turns[w];
        }
        if (i < length) unwrapped[(size_t)blockIdx.x * length + i] = phase + 6.2831853f * turns;
        __syncthreads();
    }
}

static __device__ float4 quaternion_product(float4 a, float4 b) {
    return make_float4(a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
                       a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
                       a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w,
                       a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z);
}

// Composes the local rotations along hair strands of 16 segments into world orientations.
KERNEL orient_hair_strands(const float4* __restrict__ local, float4* __restrict__ world,
                           unsigned segments) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 q = i < segments ? local[i] : make_float4(0.0f, 0.0f, 0.0f, 1.0f);
#pragma unroll
    for (unsigned reach = 1; reach < 16; reach *= 2) {
        float4 parent;
        parent.x = __shfl_up_sync(ALL, q.x, reach, 16);
        parent.y = __shfl_up_sync(ALL, q.y, reach, 16);
        parent.z = __shfl_up_sync(ALL, q.z, reach, 16);
        parent.w = __shfl_up_sync(ALL, q.w, reach, 16);
        if (threadIdx.x % 16 >= reach) q = quaternion_product(parent, q);
    }
    float scale = rsqrtf(q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w + 1e-12f);
    if (i < segments) world[i] = make_float4(q.x * scale, q.y * scale, q.z * scale, q.w * scale);
}

// The three running sums of a CIC filter on interleaved channels, keeping every rate-th value.
KERNEL cic_integrators(const int16_t* in, long long* out, int channels, int outputs, int rate) {
    int channel = blockIdx.x * blockDim.x + threadIdx.x;
    if (channel >= channels) return;
    long long first = 0, second = 0, third = 0;
    for (int n = 0; n < outputs; ++n) {
        for (int r = 0; r < rate; ++r) {
            first += in[(size_t)(n * rate + r) * channels + channel];
            second += first;
            third += second;
        }
        out[(size_t)n * channels + channel] = third;
    }
}

// Sweeps a market order through each book, a warp to a book: the fill at every level, and its cost.
KERNEL sweep_order_books(const int* __restrict__ sizes, const long long* __restrict__ wanted,
                         int* fills, long long* costs, int books, int levels) {
    int book = blockIdx.x * blockDim.y + threadIdx.y;
    int lane = threadIdx.x;
    if (book >= books) return;
    long long left = wanted[book], cost = 0;
    for (int first = 0; first < levels; first += 32) {
        int level = first + lane;
        int size = level < levels ? sizes[book * levels + level] : 0;
        long long depth = size;
        for (int d = 1; d < 32; d *= 2) {
            long long other = __shfl_up_sync(ALL, depth, d);
            if (lane >= d) depth += other;
        }
        long long fill = max(0LL, min((long long)size, left - (depth - size)));
        if (level < levels) fills[book * levels + level] = (int)fill;
        cost += fill * (10000 + level);
        left -= __shfl_sync(ALL, depth, 31);
    }
    for (int d = 16; d > 0; d /= 2) cost += __shfl_down_sync(ALL, cost, d);
    if (lane == 0) costs[book] = cost;
}

// The running enrichment score of each gene set down a ranked list, by a block of 128 threads.
KERNEL running_enrichment(const unsigned char* labels, const float* metric, float* running,
                          int genes) {
    __shared__ float hit_sums[128];
    __shared__ int miss_counts[128];
    const unsigned char* label = labels + (long)blockIdx.x * genes;
    float* out = running + (long)blockIdx.x * genes;
    int t = threadIdx.x;
    int chunk = (genes + 127) / 128;
    int begin = t * chunk, end = min(begin + chunk, genes);
    float hits = 0.0f;
    int misses = 0;
    for (int g = begin; g < end; g++) {
        if (label[g] == 0)
            hits += fabsf(metric[g]);
        else
            misses++;
    }
    hit_sums[t] = hits;
    miss_counts[t] = misses;
    __syncthreads();
    if (t == 0) {
        for (int k = 1; k < 128; k++) {
            hit_sums[k] += hit_sums[k - 1];
            miss_counts[k] += miss_counts[k - 1];
        }
    }
    __syncthreads();
    hits = t > 0 ? hit_sums[t - 1] : 0.0f;
    misses = t > 0 ? miss_counts[t - 1] : 0;
    float all_hits = fmaxf(hit_sums[127], 1.0f), all_misses = max(miss_counts[127], 1);
    for (int g = begin; g < end; g++) {
        if (label[g] == 0)
            hits += fabsf(metric[g]);
        else
            misses++;
        out[g] = hits / all_hits - misses / all_misses;
    }
}

// Top-p filter: keeps each row's sorted weights until the mass before them passes the threshold.
KERNEL nucleus_filter(const float* __restrict__ sorted_logits, float* __restrict__ kept, int vocab,
                      float inv_temp, float threshold) {
    __shared__ float warp_mass[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    size_t row = (size_t)blockIdx.x * vocab;
    float top = sorted_logits[row], carried = 0.0f;
    for (int base = 0; base < vocab; base += blockDim.x) {
        int i = base + threadIdx.x;
        float weight = i < vocab ? __expf((sorted_logits[row + i] - top) * inv_temp) : 0.0f;
        float mass = weight;
        for (int d = 1; d < 32; d *= 2) {
            float other = __shfl_up_sync(ALL, mass, d);
            if (lane >= d) mass += other;
        }
        if (lane == 31) warp_mass[warp] = mass;
        __syncthreads();
        if (warp == 0) {
            float total = lane < warps ? warp_mass[lane] : 0.0f;
            for (int d = 1; d < 32; d *= 2) {
                float other = __shfl_up_sync(ALL, total, d);
                if (lane >= d) total += other;
            }
            warp_mass[lane] = total;
        }
        __syncthreads();
        float before = carried + (warp > 0 ? warp_mass[warp - 1] : 0.0f) + mass - weight;
        if (i < vocab) kept[row + i] = before < threshold ? weight : 0.0f;
        carried += warp_mass[warps - 1];
        __syncthreads();
    }
}

// RWKV's time mixing: a decaying, exponentially weighted mean of the values so far in a channel.
KERNEL rwkv_time_mix(int batch, int steps, int channels, const float* __restrict__ decay,
                     const float* __restrict__ bonus, const __half* __restrict__ keys,
                     const __half* __restrict__ values, __half* __restrict__ out) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= batch * channels) return;
    const int c = id % channels;
    const int first = id / channels * steps * channels + c;
    const float w = -__expf(decay[c]), u = bonus[c];
    float above = 0.0f, below = 0.0f, peak = -1e38f;
    for (int t = 0; t < steps; ++t) {
        const int at = first + t * channels;
        const float k = __half2float(keys[at]), v = __half2float(values[at]);
        float top = fmaxf(peak, u + k);
        float past = __expf(peak - top), now = __expf(u + k - top);
        out[at] = __float2half(__fdividef(past * above + now * v, past * below + now));
        top = fmaxf(peak + w, k);
        past = __expf(peak + w - top);
        now = __expf(k - top);
        above = past * above + now * v;
        below = past * below + now;
        peak = top;
    }
}

static __device__ __forceinline__ ulonglong2 add_decimal128(ulonglong2 a, ulonglong2 b) {
    unsigned long long low = a.x + b.x;
    return make_ulonglong2(low, a.y + b.y + (low < a.x));
}

// SUM(amount) OVER (PARTITION BY account), widened to 128 bits; one warp for each account.
KERNEL running_balance_decimal128(const long long* amounts, const int* counts, ulonglong2* balances,
                                  int accounts, int capacity) {
    int account = (blockIdx.x * blockDim.x + threadIdx.x) >> 5;
    int lane = threadIdx.x & 31;
    if (account >= accounts) return;
    size_t first = (size_t)account * capacity;
    int n = counts[account];
    ulonglong2 carry = make_ulonglong2(0, 0);
    for (int base = 0; base < n; base += 32) {
        int i = base + lane;
        long long amount = i < n ? amounts[first + i] : 0;
        ulonglong2 sum = make_ulonglong2(amount, amount >> 63);
#pragma unroll
        for (int d = 1; d < 32; d <<= 1) {
            ulonglong2 other;
            other.x = __shfl_up_sync(ALL, sum.x, d);
            other.y = __shfl_up_sync(ALL, sum.y, d);
            if (lane >= d) sum = add_decimal128(sum, other);
        }
        sum = add_decimal128(sum, carry);
        if (i < n) balances[first + i] = sum;
        carry.x = __shfl_sync(ALL, sum.x, 31);
        carry.y = __shfl_sync(ALL, sum.y, 31);
    }
}

static __device__ __forceinline__ int warp_running_total(int value, int lane) {
#pragma unroll
    for (int step = 1; step < 32; step <<= 1) {
        int below = __shfl_up_sync(ALL, value, step);
        if (lane >= step) value += below;
    }
    return value;
}

// Exclusive scan of bucket sizes, four a thread, within each block; also writes block totals.
KERNEL bucket_start_offsets(const int4* __restrict__ sizes,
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
KERNEL rollout_advantage_scan(const float* rewards, const float* values,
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
