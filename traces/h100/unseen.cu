// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

constexpr unsigned kAllLanes = 0xffffffffu;

// Copies

// Packs gradients of uneven sizes into an all-reduce bucket, divided by the number of ranks.
extern "C" __global__ void pack_gradient_bucket(const float* grads, const int64_t* sizes,
                                                float* bucket, int64_t capacity, float inv_ranks) {
    int tensor = blockIdx.y;
    int64_t offset = 0;
    for (int t = 0; t < tensor; ++t) offset += sizes[t];
    const float* src = grads + tensor * capacity;
    int64_t n = sizes[tensor];
    int64_t step = (int64_t)gridDim.x * blockDim.x;
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step) {
        bucket[offset + i] = src[i] * inv_ranks;
    }
}

// Cuts an NHWC feature map into the shifted windows of a Swin block, one token for each block row.
extern "C" __global__ void partition_shifted_windows(const __half2* __restrict__ map,
                                                     __half2* __restrict__ windows, int side,
                                                     int pairs, int window, int shift) {
    int token = blockIdx.x * blockDim.y + threadIdx.y;
    if (token >= side * side) return;
    int across = side / window;
    int which = token / (window * window), inside = token % (window * window);
    int y = (which / across * window + inside / window + shift) % side;
    int x = (which % across * window + inside % window + shift) % side;
    size_t image = (size_t)blockIdx.y * side * side;
    const __half2* src = map + (image + y * side + x) * pairs;
    __half2* dst = windows + (image + token) * pairs;
    for (int c = threadIdx.x; c < pairs; c += blockDim.x) dst[c] = src[c];
}

// Gathers and scatters

// Casts the selected strings of a heap to CHAR(width), padded with blanks; eight lanes a string.
extern "C" __global__ void take_strings_padded(const char* __restrict__ heap,
                                               const uint32_t* __restrict__ starts,
                                               const uint8_t* __restrict__ lengths,
                                               const int* __restrict__ selection,
                                               char* __restrict__ out, int count, int width) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) >> 3;
    if (row >= count) return;
    int source = selection[row];
    const char* text = heap + starts[source];
    int length = lengths[source];
    for (int k = threadIdx.x & 7; k < width; k += 8) {
        out[(size_t)row * width + k] = k < length ? text[k] : ' ';
    }
}

// Applies Adagrad in place to the embedding rows of a batch, one row picked from each shard.
extern "C" __global__ void sparse_adagrad_step(float* weights, float* squares, const float* grads,
                                               const int64_t* local_rows, int shards,
                                               int shard_rows, int dim, float rate) {
    int shard = blockIdx.x * blockDim.y + threadIdx.y;
    if (shard >= shards) return;
    int64_t row = (int64_t)shard * shard_rows + local_rows[shard];
    for (int d = threadIdx.x; d < dim; d += 32) {
        float g = grads[(int64_t)shard * dim + d];
        float sum = squares[row * dim + d] + g * g;
        squares[row * dim + d] = sum;
        weights[row * dim + d] -= rate * g / (sqrtf(sum) + 1e-8f);
    }
}

// Follows order line to order to customer, giving a nullable column and its validity bitmap.
extern "C" __global__ void snowflake_lookup(const int* __restrict__ order_of_line,
                                            const int* __restrict__ customer_of_order,
                                            const uint32_t* __restrict__ balance_valid,
                                            const double* __restrict__ balance,
                                            double* __restrict__ out,
                                            uint32_t* __restrict__ out_valid, size_t lines) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    bool valid = false;
    if (i < lines) {
        int customer = customer_of_order[order_of_line[i]];
        valid = (balance_valid[customer >> 5] >> (customer & 31)) & 1;
        out[i] = valid ? balance[customer] : 0.0;
    }
    unsigned word = __ballot_sync(kAllLanes, valid);
    if ((threadIdx.x & 31) == 0 && i < lines) out_valid[i >> 5] = word;
}

// Stencils and convolutions

// Local response normalisation over five neighbouring channels of an NCHW tensor.
extern "C" __global__ void local_response_norm(const float* in, float* out, int channels,
                                               int pixels, float alpha) {
    int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= pixels) return;
    in += (size_t)blockIdx.y * channels * pixels + pixel;
    out += (size_t)blockIdx.y * channels * pixels + pixel;
    float back2 = 0.0f, back1 = 0.0f, here = in[0], ahead1 = in[pixels];
    for (int c = 0; c < channels; ++c) {
        float ahead2 = c + 2 < channels ? in[(c + 2) * pixels] : 0.0f;
        float energy = back2 * back2 + back1 * back1 + here * here + ahead1 * ahead1 +
                       ahead2 * ahead2;
        float root = rsqrtf(2.0f + alpha * energy);
        out[c * pixels] = here * root * sqrtf(root);
        back2 = back1;
        back1 = here;
        here = ahead1;
        ahead1 = ahead2;
    }
}

// A vocoder's transposed convolution (8 taps, stride 4) after a leaky ReLU; 4 samples a thread.
extern "C" __global__ void conv_transpose_stride4(const float* __restrict__ x,
                                                  const float4* __restrict__ taps,
                                                  const float* __restrict__ bias,
                                                  float4* __restrict__ y, int in_channels,
                                                  int frames) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    int channel = blockIdx.y;
    if (t >= frames) return;
    float b = bias[channel];
    float4 sum = make_float4(b, b, b, b);
#pragma unroll 4
    for (int c = 0; c < in_channels; ++c) {
        float now = x[c * frames + t];
        float before = t > 0 ? x[c * frames + t - 1] : 0.0f;
        now = fmaxf(now, 0.1f * now);
        before = fmaxf(before, 0.1f * before);
        float4 head = taps[(c * gridDim.y + channel) * 2];
        float4 tail = taps[(c * gridDim.y + channel) * 2 + 1];
        sum.x += now * head.x + before * tail.x;
        sum.y += now * head.y + before * tail.y;
        sum.z += now * head.z + before * tail.z;
        sum.w += now * head.w + before * tail.w;
    }
    y[channel * frames + t] = sum;
}

// Scans

// Top-p filter: keeps each row's sorted weights until the mass before them passes the threshold.
extern "C" __global__ void nucleus_filter(const float* __restrict__ sorted_logits,
                                          float* __restrict__ kept, int vocab, float inv_temp,
                                          float threshold) {
    __shared__ float warp_mass[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    size_t row = (size_t)blockIdx.x * vocab;
    float top = sorted_logits[row], carried = 0.0f;
    for (int base = 0; base < vocab; base += blockDim.x) {
        int i = base + threadIdx.x;
        float weight = i < vocab ? __expf((sorted_logits[row + i] - top) * inv_temp) : 0.0f;
        float mass = weight;
        for (int d = 1; d < 32; d *= 2) {
            float other = __shfl_up_sync(kAllLanes, mass, d);
            if (lane >= d) mass += other;
        }
        if (lane == 31) warp_mass[warp] = mass;
        __syncthreads();
        if (warp == 0) {
            float total = lane < warps ? warp_mass[lane] : 0.0f;
            for (int d = 1; d < 32; d *= 2) {
                float other = __shfl_up_sync(kAllLanes, total, d);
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
extern "C" __global__ void rwkv_time_mix(int batch, int steps, int channels,
                                         const float* __restrict__ decay,
                                         const float* __restrict__ bonus,
                                         const __half* __restrict__ keys,
                                         const __half* __restrict__ values,
                                         __half* __restrict__ out) {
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
extern "C" __global__ void running_balance_decimal128(const long long* amounts, const int* counts,
                                                      ulonglong2* balances, int accounts,
                                                      int capacity) {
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
            other.x = __shfl_up_sync(kAllLanes, sum.x, d);
            other.y = __shfl_up_sync(kAllLanes, sum.y, d);
            if (lane >= d) sum = add_decimal128(sum, other);
        }
        sum = add_decimal128(sum, carry);
        if (i < n) balances[first + i] = sum;
        carry.x = __shfl_sync(kAllLanes, sum.x, 31);
        carry.y = __shfl_sync(kAllLanes, sum.y, 31);
    }
}

// Histograms

static __device__ uint64_t mix_distinct_key(uint64_t h) {
    h = (h ^ (h >> 33)) * 0xff51afd7ed558ccdull;
    h = (h ^ (h >> 33)) * 0xc4ceb9fe1a85ec53ull;
    return h ^ (h >> 33);
}

// APPROX_COUNT_DISTINCT: 1024 HyperLogLog registers for each block, merged at the end.
extern "C" __global__ void hyperloglog_sketch(const uint64_t* __restrict__ keys, size_t n,
                                              int* __restrict__ sketch) {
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
extern "C" __global__ void count_between_bounds(const float* table, const float* bounds,
                                                unsigned long long* counts, int rows) {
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

// Row and column reductions

// The distillation loss of each row: the KL divergence between two rows of log-probabilities.
extern "C" __global__ void distillation_kl(const __half* __restrict__ teacher,
                                           const __half* __restrict__ student,
                                           float* __restrict__ loss, int64_t classes) {
    __shared__ float partial[128];
    const int64_t row = blockIdx.x * classes;
    float sum = 0.0f;
    for (int64_t c = threadIdx.x; c < classes; c += 128) {
        float p = __half2float(teacher[row + c]);
        sum += expf(p) * (p - __half2float(student[row + c]));
    }
    partial[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
        sum += partial[threadIdx.x + 32] + partial[threadIdx.x + 64] + partial[threadIdx.x + 96];
        for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(kAllLanes, sum, d);
        if (threadIdx.x == 0) loss[blockIdx.x] = sum;
    }
}

// Merges the partial outputs of split attention by their log-sum-exps; one block for each head.
extern "C" __global__ void merge_attention_splits(const float* partials, const float* lse,
                                                  __half* out, int splits) {
    int head = blockIdx.x, dim = blockDim.x;
    lse += head * splits;
    float top = -INFINITY;
    for (int s = 0; s < splits; ++s) top = fmaxf(top, lse[s]);
    float total = 0.0f, sum = 0.0f;
    for (int s = 0; s < splits; ++s) {
        float weight = exp2f(lse[s] - top);
        total += weight;
        sum += weight * partials[((size_t)head * splits + s) * dim + threadIdx.x];
    }
    out[head * dim + threadIdx.x] = __float2half(sum / total);
}

// TPC-H query 6: sums price times discount over the rows that pass three column filters.
extern "C" __global__ void forecast_revenue(const int* __restrict__ ship_date,
                                            const uint8_t* __restrict__ discount,
                                            const int16_t* __restrict__ quantity,
                                            const double* __restrict__ price, double* revenue,
                                            unsigned rows, int from, int until) {
    __shared__ double of_warp[8];
    double sum = 0.0;
    for (unsigned i = blockIdx.x * 256 + threadIdx.x; i < rows; i += gridDim.x * 256) {
        int date = ship_date[i];
        if (date >= from && date < until && discount[i] >= 5 && discount[i] <= 7 &&
            quantity[i] < 24) {
            sum += price[i] * (0.01 * discount[i]);
        }
    }
    for (int d = 16; d > 0; d >>= 1) sum += __shfl_xor_sync(kAllLanes, sum, d);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int w = 1; w < 8; ++w) sum += of_warp[w];
        atomicAdd(revenue, sum);
    }
}

// Tiled matrix products

// Folds a LoRA adapter into half weights in place, W += scale * B A, in tiles of 32 by 64.
extern "C" __global__ void merge_lora_adapter(__half2* weights, const __half* b, const __half2* a,
                                              int pairs, int rank, float scale) {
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
extern "C" __global__ void maxsim_scores(const float* __restrict__ query,
                                         const __half* __restrict__ documents,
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
        for (int m = 8; m > 0; m >>= 1) best = fmaxf(best, __shfl_xor_sync(kAllLanes, best, m));
        score += best;
    }
    if (tx == 0) atomicAdd(&scores[blockIdx.x], score);
}

// Divergent loops

// SQL LIKE on dictionary-coded characters, going back to the last wildcard after a mismatch.
extern "C" __global__ void match_like_pattern(const uint8_t* text, const int* lengths,
                                              const uint8_t* pattern, uint8_t* matches, int rows,
                                              int width, int pattern_length, int wildcard) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    const uint8_t* s = text + (size_t)row * width;
    int n = lengths[row], i = 0, p = 0, star = -1, resume = 0;
    while (i < n) {
        if (p < pattern_length && pattern[p] == wildcard) {
            star = p++;
            resume = i;
        } else if (p < pattern_length && pattern[p] == s[i]) {
            ++p;
            ++i;
        } else if (star >= 0) {
            p = star + 1;
            i = ++resume;
        } else {
            break;
        }
    }
    while (p < pattern_length && pattern[p] == wildcard) ++p;
    matches[row] = i == n && p == pattern_length;
}

static __device__ float next_init_uniform(uint32_t& state) {
    state = state * 747796405u + 2891336453u;
    uint32_t word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return (((word >> 22) ^ word) >> 8) * (2.0f / 16777216.0f) - 1.0f;
}

// Initialises weights from a normal cut at two deviations, by the polar method with rejection.
extern "C" __global__ void truncated_normal_init(float* weights, int64_t n, unsigned seed,
                                                 float deviation) {
    int64_t first = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t state = seed ^ ((uint32_t)first * 0x9e3779b9u);
    for (int64_t i = first; i < n; i += (int64_t)gridDim.x * blockDim.x) {
        float z;
        do {
            float u, s;
            do {
                u = next_init_uniform(state);
                float v = next_init_uniform(state);
                s = u * u + v * v;
            } while (s >= 1.0f || s == 0.0f);
            z = u * sqrtf(-2.0f * __logf(s) / s);
        } while (fabsf(z) > 2.0f);
        weights[i] = deviation * z;
    }
}

// SKYLINE OF three costs within each group: a row stops at the first rival that dominates it.
extern "C" __global__ void skyline_by_group(const int* __restrict__ price,
                                            const float* __restrict__ distance,
                                            const int16_t* __restrict__ delay,
                                            int* __restrict__ beaten_by, int rows, int group) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    int p = price[row], w = delay[row];
    float d = distance[row];
    int first = row - row % group, last = min(first + group, rows), winner = -1;
    for (int j = first; j < last; ++j) {
        if (price[j] > p || distance[j] > d || delay[j] > w) continue;
        if (price[j] < p || distance[j] < d || delay[j] < w) {
            winner = j;
            break;
        }
    }
    beaten_by[row] = winner;
}
