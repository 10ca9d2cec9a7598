// Row and column reductions.
#include "common.cuh"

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

KERNEL row_max_by_block(const float* x, float* y, int n) {
    __shared__ float s[128];
    int t = threadIdx.x;
    float most = -1e30f;
    for (int k = t; k < n; k += 128) most = fmaxf(most, x[blockIdx.x * n + k]);
    s[t] = most;
    __syncthreads();
    for (int d = 64; d > 0; d /= 2) {
        if (t < d) s[t] = fmaxf(s[t], s[t + d]);
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = s[0];
}

KERNEL matrix_vector(const float* a, const float* x, float* y, int n) {
    int row = GLOBAL_ID / 32, lane = threadIdx.x % 32;
    float sum = 0;
#pragma unroll 2
    for (int k = lane; k < n; k += 32) sum += a[row * n + k] * x[k];
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(ALL, sum, d);
    if (lane == 0) y[row] = sum;
}

KERNEL layer_norm_rows(const float* __restrict__ x, const float* __restrict__ gamma,
                       const float* __restrict__ beta, float* __restrict__ y, int cols, float eps) {
    x += (size_t)blockIdx.x * cols;
    y += (size_t)blockIdx.x * cols;
    float sum = 0.0f, squares = 0.0f;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += x[c];
    float mean = block_sum(sum) / cols;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) squares += (x[c] - mean) * (x[c] - mean);
    float scale = rsqrtf(block_sum(squares) / cols + eps);
    for (int c = threadIdx.x; c < cols; c += blockDim.x)
        y[c] = (x[c] - mean) * scale * gamma[c] + beta[c];
}

KERNEL argmax_by_warp(const float* __restrict__ x, int* __restrict__ out, int rows, int cols) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    float best = -FLT_MAX;
    int where = 0;
    for (int c = threadIdx.x; c < cols; c += 32) {
        float v = x[(size_t)row * cols + c];
        if (v > best) best = v, where = c;
    }
    for (int d = 16; d > 0; d /= 2) {
        float v = __shfl_down_sync(ALL, best, d);
        int c = __shfl_down_sync(ALL, where, d);
        if (v > best || (v == best && c < where)) best = v, where = c;
    }
    if (threadIdx.x == 0) out[row] = where;
}

KERNEL spmv_ell(const int* __restrict__ columns, const float* __restrict__ values,
                const float* __restrict__ x, float* __restrict__ y, int rows, int width) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float dot = 0.0f;
    for (int k = 0; k < width; ++k) dot += values[k * rows + row] * x[columns[k * rows + row]];
    y[row] = dot;
}

KERNEL bias_gradient(const float* __restrict__ dy, float* __restrict__ db, int rows, int cols) {
    __shared__ float part[16][33];
    int c = blockIdx.x * 32 + threadIdx.x;
    float sum = 0.0f;
    for (int r = threadIdx.y; r < rows; r += 16) sum += dy[r * cols + c];
    part[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0) {
#pragma unroll
        for (int r = 1; r < 16; ++r) sum += part[r][threadIdx.x];
        db[c] = sum;
    }
}

KERNEL softmax_online(const float* __restrict__ x, float* __restrict__ y, int rows, int cols) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += (size_t)row * cols;
    y += (size_t)row * cols;
    float top = -FLT_MAX, sum = 0.0f;
    for (int c = lane; c < cols; c += 32) {
        float next = fmaxf(top, x[c]);
        sum = sum * __expf(top - next) + __expf(x[c] - next);
        top = next;
    }
    float all = top;
    for (int d = 16; d > 0; d >>= 1) all = fmaxf(all, __shfl_xor_sync(ALL, all, d));
    float inverse = 1.0f / warp_sum(sum * __expf(top - all));
    for (int c = lane; c < cols; c += 32) y[c] = __expf(x[c] - all) * inverse;
}

KERNEL rms_norm_half2(const __half2* __restrict__ x, const __half2* __restrict__ weight,
                      __half2* __restrict__ y, int pairs, float eps) {
    size_t base = (size_t)blockIdx.x * pairs;
    float squares = 0.0f;
    for (int c = threadIdx.x; c < pairs; c += blockDim.x) {
        float2 v = __half22float2(x[base + c]);
        squares += v.x * v.x + v.y * v.y;
    }
    __half2 scale = __float2half2_rn(rsqrtf(block_sum(squares) / (2 * pairs) + eps));
    for (int c = threadIdx.x; c < pairs; c += blockDim.x)
        y[base + c] = __hmul2(__hmul2(x[base + c], scale), weight[c]);
}

KERNEL dot_doubles(const double* a, const double* b, double* partial, int n) {
    __shared__ double cache[256];
    double sum = 0.0;
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) sum += a[i] * b[i];
    cache[threadIdx.x] = sum;
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s >>= 1) {
        if (threadIdx.x < s) cache[threadIdx.x] += cache[threadIdx.x + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) partial[blockIdx.x] = cache[0];
}

KERNEL column_moments(const float* __restrict__ x, float* sums, float* squares, int rows,
                      int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    if (c >= cols) return;
    float s = 0.0f, q = 0.0f;
#pragma unroll 4
    for (int r = blockIdx.y; r < rows; r += gridDim.y) {
        float v = x[(size_t)r * cols + c];
        s += v;
        q += v * v;
    }
    atomicAdd(&sums[c], s);
    atomicAdd(&squares[c], q);
}

KERNEL cross_entropy(const float* __restrict__ logits, const int* __restrict__ labels,
                     float* __restrict__ loss, int classes) {
    __shared__ float tops[256];
    const float* row = logits + (size_t)blockIdx.x * classes;
    float top = -FLT_MAX, sum = 0.0f;
    for (int c = threadIdx.x; c < classes; c += 256) top = fmaxf(top, row[c]);
    tops[threadIdx.x] = top;
    __syncthreads();
    for (int s = 128; s > 0; s >>= 1) {
        if (threadIdx.x < s) tops[threadIdx.x] = fmaxf(tops[threadIdx.x], tops[threadIdx.x + s]);
        __syncthreads();
    }
    top = tops[0];
    for (int c = threadIdx.x; c < classes; c += 256) sum += expf(row[c] - top);
    sum = block_sum(sum);
    if (threadIdx.x == 0) loss[blockIdx.x] = logf(sum) + top - row[labels[blockIdx.x]];
}

KERNEL gemv_half8(const uint4* __restrict__ W, const uint4* __restrict__ x, float* __restrict__ y,
                  int vectors) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    float sum = 0.0f;
    for (int v = threadIdx.x; v < vectors; v += 32) {
        uint4 w = W[(size_t)row * vectors + v], u = x[v];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            float2 p = __half22float2(((__half2*)&w)[j]), q = __half22float2(((__half2*)&u)[j]);
            sum += p.x * q.x + p.y * q.y;
        }
    }
    sum = warp_sum(sum);
    if (threadIdx.x == 0) y[row] = sum;
}

KERNEL argmax_channels(const float* scores, uint8_t* labels, int channels, int pixels) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= pixels) return;
    float best = scores[p];
    int label = 0;
    for (int c = 1; c < channels; ++c) {
        float v = scores[(size_t)c * pixels + p];
        if (v > best) best = v, label = c;
    }
    labels[p] = label;
}

KERNEL spmv_row_lengths(const int* __restrict__ lengths, const int* __restrict__ columns,
                        const double* __restrict__ values, const double* __restrict__ x,
                        double* __restrict__ y, int pitch, int rows) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) >> 5, lane = threadIdx.x & 31;
    if (row >= rows) return;
    double sum = 0.0;
    for (int k = row * pitch + lane, end = row * pitch + lengths[row]; k < end; k += 32)
        sum += values[k] * x[columns[k]];
    sum = warp_sum(sum);
    if (lane == 0) y[row] = sum;
}

KERNEL cosine_similarity(const float* __restrict__ a, const float* __restrict__ b, float* out,
                         int rows, int dim) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    float ab = 0.f, aa = 0.f, bb = 0.f;
    for (int c = threadIdx.x; c < dim; c += 32) {
        float x = a[(size_t)row * dim + c], y = b[(size_t)row * dim + c];
        ab += x * y;
        aa += x * x;
        bb += y * y;
    }
    ab = warp_sum(ab);
    aa = warp_sum(aa);
    bb = warp_sum(bb);
    if (threadIdx.x == 0) out[row] = ab / fmaxf(sqrtf(aa * bb), 1e-8f);
}

KERNEL dgemv_transposed(const double* a, const double* x, double* y, int rows, int cols,
                        int chunk) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;
    int first = blockIdx.y * chunk, last = min(first + chunk, rows);
    double sum = 0.0;
    for (int r = first; r < last; ++r) sum += a[(size_t)r * cols + col] * x[r];
    atomicAdd(&y[col], sum);
}

KERNEL global_average_pool(const half* __restrict__ in, half* __restrict__ out, int area) {
    __shared__ float partial[128];
    const half* plane = in + (size_t)blockIdx.x * area;
    float sum = 0.0f;
    for (int i = threadIdx.x; i < area; i += 128) sum += __half2float(plane[i]);
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (unsigned s = blockDim.x / 2; s > 0; s >>= 1) {
        if (threadIdx.x < s) partial[threadIdx.x] += partial[threadIdx.x + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) out[blockIdx.x] = __float2half(partial[0] / area);
}

KERNEL router_top2(const float4* __restrict__ logits, int2* __restrict__ chosen, int tokens,
                   int experts) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= tokens) return;
    float best = -FLT_MAX, second = -FLT_MAX;
    int2 at = make_int2(0, 0);
    for (int q = 0; q < experts / 4; ++q) {
        float4 quad = logits[t * (experts / 4) + q];
        float v[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            if (v[k] > best) {
                second = best;
                at.y = at.x;
                best = v[k];
                at.x = 4 * q + k;
            } else if (v[k] > second) {
                second = v[k];
                at.y = 4 * q + k;
            }
        }
    }
    chosen[t] = at;
}

KERNEL softmax_gradient(const float* __restrict__ y, const float* __restrict__ dy,
                        float* __restrict__ dx, int cols) {
    __shared__ float partial[32];
    size_t base = (size_t)blockIdx.x * cols;
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    float dot = 0.0f;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) dot += y[base + c] * dy[base + c];
    for (int d = 16; d > 0; d /= 2) dot += __shfl_down_sync(ALL, dot, d);
    if (lane == 0) partial[warp] = dot;
    __syncthreads();
    dot = lane < blockDim.x / 32 ? partial[lane] : 0.0f;
    for (int d = 16; d > 0; d /= 2) dot += __shfl_xor_sync(ALL, dot, d);
    for (int c = threadIdx.x; c < cols; c += blockDim.x)
        dx[base + c] = y[base + c] * (dy[base + c] - dot);
}

KERNEL channel_absmax(const half2* __restrict__ x, int* maxima, int rows, int pairs) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    if (c >= pairs) return;
    half2 top = __float2half2_rn(0.0f);
    for (int r = blockIdx.y; r < rows; r += gridDim.y)
        top = __hmax2(top, __habs2(x[(size_t)r * pairs + c]));
    atomicMax(&maxima[2 * c], __float_as_int(__low2float(top)));
    atomicMax(&maxima[2 * c + 1], __float_as_int(__high2float(top)));
}

KERNEL hamming_distances(const uint4* __restrict__ codes, const uint4* __restrict__ query,
                         int* distances, int quads) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 8, part = threadIdx.x % 8;
    int sum = 0;
    for (int q = part; q < quads; q += 8) {
        uint4 a = codes[(size_t)row * quads + q], b = query[q];
        sum += __popc(a.x ^ b.x) + __popc(a.y ^ b.y) + __popc(a.z ^ b.z) + __popc(a.w ^ b.w);
    }
#pragma unroll
    for (int d = 4; d > 0; d >>= 1) sum += __shfl_down_sync(ALL, sum, d, 8);
    if (part == 0) distances[row] = sum;
}

// The soft Dice score of each mask, from its logits. A block takes each mask.
KERNEL dice_scores(const half2* __restrict__ logits, const uchar2* __restrict__ truth,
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
        overlap += __shfl_down_sync(ALL, overlap, delta);
        area += __shfl_down_sync(ALL, area, delta);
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
KERNEL column_trends(const double* __restrict__ series, double* __restrict__ means,
                     double* __restrict__ slopes, int steps, int n) {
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

// Projects each row of a latitude-longitude light probe on nine spherical harmonics; 128 threads.
KERNEL project_light_probe(const __half* __restrict__ radiance, float* __restrict__ coefficients,
                           int width, int height) {
    __shared__ float partial[4][9];
    int row = blockIdx.x;
    float ring, z;
    sincospif((row + 0.5f) / height, &ring, &z);
    float step = 6.2831853f / width;
    float sums[9] = {};
    for (int col = threadIdx.x; col < width; col += 128) {
        float s, c;
        __sincosf((col + 0.5f) * step, &s, &c);
        float x = ring * c, y = ring * s;
        float light = __half2float(radiance[row * width + col]) * ring;
        sums[0] += light * 0.282095f;
        sums[1] += light * 0.488603f * y;
        sums[2] += light * 0.488603f * z;
        sums[3] += light * 0.488603f * x;
        sums[4] += light * 1.092548f * x * y;
        sums[5] += light * 1.092548f * y * z;
        sums[6] += light * 0.315392f * (3.0f * z * z - 1.0f);
        sums[7] += light * 1.092548f * x * z;
        sums[8] += light * 0.546274f * (x * x - y * y);
    }
#pragma unroll
    for (int k = 0; k < 9; ++k) {
        for (int d = 16; d > 0; d >>= 1) sums[k] += __shfl_down_sync(ALL, sums[k], d);
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32][k] = sums[k];
    }
    __syncthreads();
    if (threadIdx.x < 9) {
        int k = threadIdx.x;
        coefficients[row * 9 + k] = partial[0][k] + partial[1][k] + partial[2][k] + partial[3][k];
    }
}

// The squared coherence of two spectrograms in each frequency bin; blocks of 16x16 threads.
KERNEL welch_coherence(const float2* a, const float2* b, float* coherence, int bins, int frames) {
    __shared__ float4 totals[16][16];
    int bin = blockIdx.x * 16 + threadIdx.x;
    float4 sum = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    for (int f = threadIdx.y; f < frames && bin < bins; f += 16) {
        float2 p = a[(size_t)f * bins + bin], q = b[(size_t)f * bins + bin];
        sum.x += p.x * q.x + p.y * q.y;
        sum.y += p.y * q.x - p.x * q.y;
        sum.z += p.x * p.x + p.y * p.y;
        sum.w += q.x * q.x + q.y * q.y;
    }
    totals[threadIdx.y][threadIdx.x] = sum;
    for (int half = 8; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.y < half) {
            float4 other = totals[threadIdx.y + half][threadIdx.x];
            sum = make_float4(sum.x + other.x, sum.y + other.y, sum.z + other.z, sum.w + other.w);
            totals[threadIdx.y][threadIdx.x] = sum;
        }
    }
    if (threadIdx.y == 0 && bin < bins) {
        coherence[bin] = (sum.x * sum.x + sum.y * sum.y) / (sum.z * sum.w + 1e-20f);
    }
}

// Sums the forces on the sites of each rigid body into a force and a torque, a warp to a body.
KERNEL rigid_body_loads(const double3* __restrict__ arms, const double3* __restrict__ forces,
                        double* __restrict__ loads, int bodies, int sites) {
    int body = blockIdx.x * blockDim.y + threadIdx.y;
    if (body >= bodies) return;
    double load[6] = {};
    for (int s = threadIdx.x; s < sites; s += 32) {
        double3 r = arms[body * sites + s], f = forces[body * sites + s];
        load[0] += f.x;
        load[1] += f.y;
        load[2] += f.z;
        load[3] += r.y * f.z - r.z * f.y;
        load[4] += r.z * f.x - r.x * f.z;
        load[5] += r.x * f.y - r.y * f.x;
    }
    for (int mask = 16; mask > 0; mask /= 2) {
        for (int k = 0; k < 6; ++k) load[k] += __shfl_xor_sync(ALL, load[k], mask);
    }
    if (threadIdx.x == 0) {
        for (int k = 0; k < 6; ++k) loads[body * 6 + k] = load[k];
    }
}

// Reflects every column in the unit direction of v, in place, by a block of 128 threads to each.
KERNEL apply_householder(double* a, const double* v, int rows, int lda) {
    __shared__ double dots[128], norms[128];
    double* column = a + (size_t)blockIdx.x * lda;
    int t = threadIdx.x;
    double dot = 0.0, norm = 0.0;
    for (int i = t; i < rows; i += blockDim.x) {
        dot += v[i] * column[i];
        norm += v[i] * v[i];
    }
    dots[t] = dot;
    norms[t] = norm;
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s >>= 1) {
        if (t < s) {
            dots[t] += dots[t + s];
            norms[t] += norms[t + s];
        }
        __syncthreads();
    }
    double scale = 2.0 * dots[0] / norms[0];
    for (int i = t; i < rows; i += blockDim.x) column[i] -= scale * v[i];
}

// Chi-squared against Hardy-Weinberg for each column of genotypes (3 is missing); 32 by 8 threads.
KERNEL hardy_weinberg_test(const signed char* genotypes, float* chi2, int people, int snps) {
    __shared__ int partial[8][3][32];
    int snp = blockIdx.x * 32 + threadIdx.x;
    int seen[3] = {0, 0, 0};
    if (snp < snps) {
        for (int p = threadIdx.y; p < people; p += 8) {
            int g = genotypes[(size_t)p * snps + snp];
            if (g < 3) seen[g]++;
        }
    }
    for (int g = 0; g < 3; g++) partial[threadIdx.y][g][threadIdx.x] = seen[g];
    __syncthreads();
    if (threadIdx.y != 0 || snp >= snps) return;
    for (int y = 1; y < 8; y++)
        for (int g = 0; g < 3; g++) seen[g] += partial[y][g][threadIdx.x];
    float n = seen[0] + seen[1] + seen[2];
    float q = (seen[1] + 2 * seen[2]) / (2 * n);
    float expected[3] = {n * (1 - q) * (1 - q), 2 * n * q * (1 - q), n * q * q};
    float total = 0;
    for (int g = 0; g < 3; g++) {
        float gap = seen[g] - expected[g];
        if (expected[g] > 0) total += gap * gap / expected[g];
    }
    chi2[snp] = total;
}

// The Shannon diversity and richness of each sample's row of species counts, a warp to a sample.
KERNEL shannon_diversity(const int* __restrict__ counts, float* __restrict__ diversity,
                         int* __restrict__ richness, int samples, int species) {
    int sample = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    int lane = threadIdx.x % 32;
    if (sample >= samples) return;
    const int* row = counts + (size_t)sample * species;
    int total = 0;
    for (int s = lane; s < species; s += 32) total += row[s];
    for (int d = 16; d > 0; d /= 2) total += __shfl_xor_sync(ALL, total, d);
    float h = 0.0f;
    int present = 0;
    for (int s = lane; s < species; s += 32) {
        if (row[s] > 0) {
            float p = (float)row[s] / total;
            h -= p * logf(p);
            present++;
        }
    }
    for (int d = 16; d > 0; d /= 2) {
        h += __shfl_down_sync(ALL, h, d);
        present += __shfl_down_sync(ALL, present, d);
    }
    if (lane == 0) {
        diversity[sample] = h;
        richness[sample] = present;
    }
}

// The distillation loss of each row: the KL divergence between two rows of log-probabilities.
KERNEL distillation_kl(const __half* __restrict__ teacher, const __half* __restrict__ student,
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
        for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(ALL, sum, d);
        if (threadIdx.x == 0) loss[blockIdx.x] = sum;
    }
}

// Merges the partial outputs of split attention by their log-sum-exps; one block for each head.
KERNEL merge_attention_splits(const float* partials, const float* lse, __half* out, int splits) {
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
KERNEL forecast_revenue(const int* __restrict__ ship_date, const uint8_t* __restrict__ discount,
                        const int16_t* __restrict__ quantity, const double* __restrict__ price,
                        double* revenue, unsigned rows, int from, int until) {
    __shared__ double of_warp[8];
    double sum = 0.0;
    for (unsigned i = blockIdx.x * 256 + threadIdx.x; i < rows; i += gridDim.x * 256) {
        int date = ship_date[i];
        if (date >= from && date < until && discount[i] >= 5 && discount[i] <= 7 &&
            quantity[i] < 24) {
            sum += price[i] * (0.01 * discount[i]);
        }
    }
    for (int d = 16; d > 0; d >>= 1) sum += __shfl_xor_sync(ALL, sum, d);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int w = 1; w < 8; ++w) sum += of_warp[w];
        atomicAdd(revenue, sum);
    }
}

// Log of the sum of exponentials of each row of half logits; one block a row, two passes.
KERNEL logits_log_partition(const __half* __restrict__ logits,
                            float* __restrict__ out, int cols) {
    __shared__ float maxima[32], sums[32];
    const __half* row = logits + (size_t)blockIdx.x * cols;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;

    float top = -INFINITY;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) top = fmaxf(top, __half2float(row[c]));
    for (int d = 16; d > 0; d /= 2) top = fmaxf(top, __shfl_xor_sync(ALL, top, d));
    if (lane == 0) maxima[warp] = top;
    __syncthreads();
    top = lane < warps ? maxima[lane] : -INFINITY;
    for (int d = 16; d > 0; d /= 2) top = fmaxf(top, __shfl_xor_sync(ALL, top, d));

    float sum = 0.0f;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += __expf(__half2float(row[c]) - top);
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(ALL, sum, d);
    if (lane == 0) sums[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = lane < warps ? sums[lane] : 0.0f;
        for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(ALL, sum, d);
        if (lane == 0) out[blockIdx.x] = top + logf(sum);
    }
}

// Mean and variance of each column; a 32 x 16 block owns 32 columns and folds in shared memory.
KERNEL feature_mean_variance(const float* x, float* mean, float* variance,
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
