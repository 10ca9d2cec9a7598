// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#include <cuda_fp16.h>
#include <float.h>
#include <stdint.h>

constexpr unsigned kAllLanes = 0xffffffffu;

// Copies

extern "C" __global__ void pcm_to_stereo_planes(const short2* __restrict__ frames,
                                                float* __restrict__ left, float* __restrict__ right,
                                                int n) {
    int base = blockIdx.x * blockDim.x * 4 + threadIdx.x;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        int i = base + k * blockDim.x;
        if (i < n) {
            short2 f = frames[i];
            left[i] = f.x * (1.0f / 32768.0f);
            right[i] = f.y * (1.0f / 32768.0f);
        }
    }
}

extern "C" __global__ void pixel_shuffle(const half* in, half* out, int height, int width,
                                         int factor, int total) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += blockDim.x * gridDim.x) {
        int wide = width * factor, tall = height * factor;
        int x = i % wide, y = i / wide % tall, c = i / (wide * tall);
        int source = (c * factor + y % factor) * factor + x % factor;
        out[i] = in[(source * height + y / factor) * width + x / factor];
    }
}

extern "C" __global__ void repeat_kv_heads(const int4* __restrict__ kv, int4* __restrict__ out,
                                           int per_head, int repeats) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= per_head) return;
    int4 v = kv[(size_t)blockIdx.y * per_head + i];
    for (int r = 0; r < repeats; ++r) out[((size_t)blockIdx.y * repeats + r) * per_head + i] = v;
}

// Gathers and scatters

extern "C" __global__ void combine_experts(const half2* __restrict__ expert_rows,
                                           const int* __restrict__ row_of,
                                           const float* __restrict__ gates, half2* out, int top_k,
                                           int pairs) {
    int token = blockIdx.x;
    for (int c = threadIdx.x; c < pairs; c += blockDim.x) {
        float2 sum = make_float2(0.f, 0.f);
        for (int k = 0; k < top_k; ++k) {
            float gate = gates[token * top_k + k];
            float2 v = __half22float2(expert_rows[(size_t)row_of[token * top_k + k] * pairs + c]);
            sum.x += gate * v.x;
            sum.y += gate * v.y;
        }
        out[(size_t)token * pairs + c] = __float22half2_rn(sum);
    }
}

extern "C" __global__ void splat_depth(const int* xs, const int* ys, const int* depths,
                                       int* zbuffer, int width, int height, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int x = xs[i], y = ys[i];
    if (x < 0 || x >= width || y < 0 || y >= height) return;
    atomicMax(&zbuffer[y * width + x], depths[i]);
}

extern "C" __global__ void element_averages(const int4* __restrict__ tets,
                                            const double* __restrict__ nodal,
                                            const double* __restrict__ volume,
                                            double* __restrict__ out, int n) {
    for (int e = blockIdx.x * blockDim.x + threadIdx.x; e < n; e += gridDim.x * blockDim.x) {
        int4 v = tets[e];
        out[e] = 0.25 * volume[e] * (nodal[v.x] + nodal[v.y] + nodal[v.z] + nodal[v.w]);
    }
}

// Stencils and convolutions

extern "C" __global__ void bilateral_filter(const unsigned char* in, unsigned char* out, int width,
                                            int height, int radius, float space, float range) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float center = in[y * width + x], sum = 0.f, norm = 0.f;
    for (int dy = -radius; dy <= radius; ++dy) {
        int yy = min(max(y + dy, 0), height - 1);
        for (int dx = -radius; dx <= radius; ++dx) {
            float v = in[yy * width + min(max(x + dx, 0), width - 1)];
            float w = __expf(-(dx * dx + dy * dy) * space - (v - center) * (v - center) * range);
            sum += w * v;
            norm += w;
        }
    }
    out[y * width + x] = (unsigned char)(sum / norm + 0.5f);
}

extern "C" __global__ void gray_scott(const float2* __restrict__ in, float2* __restrict__ out,
                                      int n, float feed, float kill) {
    __shared__ float2 tile[18][18];
    int tx = threadIdx.x + 1, ty = threadIdx.y + 1;
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    float2 c = tile[ty][tx] = in[y * n + x];
    if (tx == 1) tile[ty][0] = in[y * n + max(x - 1, 0)];
    if (tx == 16) tile[ty][17] = in[y * n + min(x + 1, n - 1)];
    if (ty == 1) tile[0][tx] = in[max(y - 1, 0) * n + x];
    if (ty == 16) tile[17][tx] = in[min(y + 1, n - 1) * n + x];
    __syncthreads();
    float2 l = tile[ty][tx - 1], r = tile[ty][tx + 1], u = tile[ty - 1][tx], d = tile[ty + 1][tx];
    float reaction = c.x * c.y * c.y;
    out[y * n + x] = make_float2(
        c.x + 0.16f * (l.x + r.x + u.x + d.x - 4 * c.x) - reaction + feed * (1 - c.x),
        c.y + 0.08f * (l.y + r.y + u.y + d.y - 4 * c.y) + reaction - (feed + kill) * c.y);
}

extern "C" __global__ void restrict_full_weighting(const double* __restrict__ fine,
                                                   double* __restrict__ coarse, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i > 0 && j > 0 && i < n - 1 && j < n - 1) {
        ptrdiff_t pitch = 2 * n - 1;
        const double* p = fine + 2 * j * pitch + 2 * i;
        coarse[j * n + i] = 0.25 * p[0] + 0.125 * (p[-1] + p[1] + p[-pitch] + p[pitch]) +
                            0.0625 * (p[-pitch - 1] + p[-pitch + 1] + p[pitch - 1] + p[pitch + 1]);
    }
}

// Scans

extern "C" __global__ void scan_sklansky(const int* in, int* out, int n) {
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

extern "C" __global__ void ray_transmittance(const float* __restrict__ density,
                                             float* __restrict__ weights, int rays, int samples,
                                             float step) {
    int ray = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
    if (ray >= rays) return;
    float through = 1.0f;
    for (int s = 0; s < samples; s += 32) {
        float keep = expf(-fmaxf(density[ray * samples + s + lane], 0.0f) * step), product = keep;
#pragma unroll
        for (int d = 1; d < 32; d *= 2) {
            float other = __shfl_up_sync(kAllLanes, product, d);
            if (lane >= d) product *= other;
        }
        float before = __shfl_up_sync(kAllLanes, product, 1);
        weights[ray * samples + s + lane] = through * (lane ? before : 1.0f) * (1.0f - keep);
        through *= __shfl_sync(kAllLanes, product, 31);
    }
}

extern "C" __global__ void string_offsets(const int2* __restrict__ lengths,
                                          longlong2* __restrict__ offsets, int tiles) {
    __shared__ long long warp_totals[8];
    int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
    long long carry = 0;
    for (int tile = 0; tile < tiles; ++tile) {
        size_t i = ((size_t)blockIdx.x * tiles + tile) * 256 + threadIdx.x;
        int2 pair = lengths[i];
        long long own = (long long)pair.x + pair.y, sum = own;
        for (int d = 1; d < 32; d <<= 1) {
            long long other = __shfl_up_sync(kAllLanes, sum, d);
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

extern "C" __global__ void forward_fill(const float* prices, float* filled, int days, int assets) {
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

// Histograms

extern "C" __global__ void pair_distances(const float4* __restrict__ atoms,
                                          unsigned long long* hist, int n, float inv_width) {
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

extern "C" __global__ void count_kmers(const unsigned char* __restrict__ bases, unsigned* counts,
                                       int n, int k) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i + k > n) return;
    unsigned code = 0;
    for (int j = 0; j < k; ++j) code = code << 2 | (bases[i + j] & 3);
    atomicAdd(&counts[code], 1u);
}

extern "C" __global__ void calibration_bins(const float4* __restrict__ activations, int* hist,
                                            int quads, float scale) {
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

extern "C" __global__ void tally_private_columns(const int* __restrict__ labels, int* totals,
                                                 int n) {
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

// Row and column reductions

extern "C" __global__ void softmax_gradient(const float* __restrict__ y,
                                            const float* __restrict__ dy, float* __restrict__ dx,
                                            int cols) {
    __shared__ float partial[32];
    size_t base = (size_t)blockIdx.x * cols;
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    float dot = 0.0f;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) dot += y[base + c] * dy[base + c];
    for (int d = 16; d > 0; d /= 2) dot += __shfl_down_sync(kAllLanes, dot, d);
    if (lane == 0) partial[warp] = dot;
    __syncthreads();
    dot = lane < blockDim.x / 32 ? partial[lane] : 0.0f;
    for (int d = 16; d > 0; d /= 2) dot += __shfl_xor_sync(kAllLanes, dot, d);
    for (int c = threadIdx.x; c < cols; c += blockDim.x)
        dx[base + c] = y[base + c] * (dy[base + c] - dot);
}

extern "C" __global__ void channel_absmax(const half2* __restrict__ x, int* maxima, int rows,
                                          int pairs) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    if (c >= pairs) return;
    half2 top = __float2half2_rn(0.0f);
    for (int r = blockIdx.y; r < rows; r += gridDim.y)
        top = __hmax2(top, __habs2(x[(size_t)r * pairs + c]));
    atomicMax(&maxima[2 * c], __float_as_int(__low2float(top)));
    atomicMax(&maxima[2 * c + 1], __float_as_int(__high2float(top)));
}

extern "C" __global__ void hamming_distances(const uint4* __restrict__ codes,
                                             const uint4* __restrict__ query, int* distances,
                                             int quads) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 8, part = threadIdx.x % 8;
    int sum = 0;
    for (int q = part; q < quads; q += 8) {
        uint4 a = codes[(size_t)row * quads + q], b = query[q];
        sum += __popc(a.x ^ b.x) + __popc(a.y ^ b.y) + __popc(a.z ^ b.z) + __popc(a.w ^ b.w);
    }
#pragma unroll
    for (int d = 4; d > 0; d >>= 1) sum += __shfl_down_sync(kAllLanes, sum, d, 8);
    if (part == 0) distances[row] = sum;
}

// Tiled matrix products

extern "C" __global__ void dsyrk_lower(const double* __restrict__ a, double* __restrict__ c, int n,
                                       int k) {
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

extern "C" __global__ void sgemm_rank1_updates(const float* a, const float* b, float* c, int m,
                                               int k, float alpha) {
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

extern "C" __global__ void xnor_gemm(const unsigned* a, const unsigned* b, float* c, int m, int n,
                                     int words) {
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

extern "C" __global__ void __launch_bounds__(256)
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

// Divergent loops

extern "C" __global__ void voxel_traversal(const unsigned char* __restrict__ grid, int* hits,
                                           int side, int width, int height) {
    int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
    if (px >= width || py >= height) return;
    float dx = (px + 0.5f) / width - 0.5f, dy = (py + 0.5f) / height - 0.5f;
    int x = px * side / width, y = py * side / height, z = 0;
    int sx = dx > 0 ? 1 : -1, sy = dy > 0 ? 1 : -1, hit = -1;
    float ix = fabsf(1.0f / dx), iy = fabsf(1.0f / dy), tx = 0.5f * ix, ty = 0.5f * iy, tz = 1.0f;
    while (x >= 0 && x < side && y >= 0 && y < side && z < side) {
        int cell = (z * side + y) * side + x;
        if (grid[cell] == 0) {
            hit = cell;
            break;
        }
        if (tx < ty && tx < tz) {
            x += sx;
            tx += ix;
        } else if (ty < tz) {
            y += sy;
            ty += iy;
        } else {
            ++z;
            tz += 1.0f;
        }
    }
    hits[py * width + px] = hit;
}

extern "C" __global__ void intersect_postings(const int* __restrict__ gaps,
                                              const int2* __restrict__ pairs, int* common,
                                              int length, int n) {
    int q = blockIdx.x * blockDim.x + threadIdx.x;
    if (q >= n) return;
    const int* a = gaps + (size_t)pairs[q].x * length;
    const int* b = gaps + (size_t)pairs[q].y * length;
    int i = 0, j = 0, doc_a = a[0], doc_b = b[0], count = 0;
    while (true) {
        count += doc_a == doc_b;
        if (doc_a <= doc_b) {
            if (++i == length) break;
            doc_a += a[i] + 1;
        } else {
            if (++j == length) break;
            doc_b += b[j] + 1;
        }
    }
    common[q] = count;
}

extern "C" __global__ void bond_yields(const int* periods, const int* discounts, float* yields,
                                       int n, float coupon) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int count = periods[i] + 1;
    float price = 100.0f - 0.01f * discounts[i], rate = 0.05f;
    for (int iteration = 0; iteration < 20; ++iteration) {
        float v = 1.0f / (1.0f + rate), factor = 1.0f, value = 0.0f, slope = 0.0f;
        for (int t = 1; t <= count; ++t) {
            factor *= v;
            float cash = t == count ? 100.0f + coupon : coupon;
            value += cash * factor;
            slope += t * cash * factor;
        }
        if (fabsf(value - price) < 1e-2f) break;
        rate += (value - price) / (slope * v);
    }
    yields[i] = rate;
}

extern "C" __global__ void fenwick_queries(const long long* __restrict__ tree,
                                           const int2* __restrict__ ranges, long long* sums,
                                           int n) {
    for (int q = blockIdx.x * blockDim.x + threadIdx.x; q < n; q += gridDim.x * blockDim.x) {
        int2 r = ranges[q];
        long long sum = 0;
        for (int i = max(r.x, r.y); i > 0; i -= i & -i) sum += tree[i];
        for (int i = min(r.x, r.y); i > 0; i -= i & -i) sum -= tree[i];
        sums[q] = sum;
    }
}
