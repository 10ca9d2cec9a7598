// Gathers and scatters.
#include "common.cuh"

KERNEL scatter_strided(const float* x, float* y, int stride) {
    y[GLOBAL_ID * stride] = x[GLOBAL_ID];
}

KERNEL scatter_hashed(const float* x, float* y, unsigned mask) {
    y[GLOBAL_ID * 2654435761u & mask] = x[GLOBAL_ID];
}

KERNEL gather_indexed(const int* at, const float* x, float* y) { y[GLOBAL_ID] = x[at[GLOBAL_ID]]; }

KERNEL scatter_add(const int* at, const float* x, float* y) {
    atomicAdd(y + at[GLOBAL_ID], x[GLOBAL_ID]);
}

KERNEL gather_rows(const int* at, const float4* x, float4* y) {
    int i = GLOBAL_ID;
    y[i] = x[at[i / 16] * 16 + i % 16];
}

KERNEL scatter_indexed(const int* at, const float* x, float* y) { y[at[GLOBAL_ID]] = x[GLOBAL_ID]; }

KERNEL embedding_bag_mean(const float* __restrict__ table, const int* __restrict__ ids,
                          float* __restrict__ out, int bag, int dim) {
    for (int d = threadIdx.x; d < dim; d += blockDim.x) {
        float sum = 0.0f;
        for (int j = 0; j < bag; ++j) sum += table[(size_t)ids[blockIdx.x * bag + j] * dim + d];
        out[(size_t)blockIdx.x * dim + d] = sum / bag;
    }
}

KERNEL edge_lengths(const float4* __restrict__ points, const int2* __restrict__ edges,
                    float* __restrict__ length, int n) {
    int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= n) return;
    int2 ends = edges[e];
    float4 p = points[ends.x], q = points[ends.y];
    float dx = p.x - q.x, dy = p.y - q.y, dz = p.z - q.z;
    length[e] = sqrtf(dx * dx + dy * dy + dz * dz);
}

KERNEL index_add_rows(float* out, const int* index, const float* src, int dim, int total) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += gridDim.x * blockDim.x) {
        int row = i / dim, col = i - row * dim;
        atomicAdd(&out[index[row] * dim + col], src[i]);
    }
}

KERNEL bit_reverse_scatter(const float2* in, float2* out, int bits) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[__brev(i) >> (32 - bits)] = in[i];
}

KERNEL paged_cache_read(const uint4* __restrict__ cache, const int* __restrict__ pages,
                        uint4* __restrict__ out, int vectors) {
    int token = blockIdx.x * blockDim.y + threadIdx.y;
    size_t slot = (size_t)pages[token / 16] * 16 + token % 16;
    for (int v = threadIdx.x; v < vectors; v += blockDim.x)
        out[(size_t)token * vectors + v] = __ldg(&cache[slot * vectors + v]);
}

KERNEL rotate_bilinear(const float* __restrict__ in, float* __restrict__ out, int n, float angle) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float s = __sinf(angle), c = __cosf(angle), half = 0.5f * n;
    float u = (x - half) * c - (y - half) * s + half, v = (x - half) * s + (y - half) * c + half;
    int i = floorf(u), j = floorf(v);
    float value = 0.0f;
    if (i >= 0 && j >= 0 && i < n - 1 && j < n - 1) {
        float fu = u - i, fv = v - j;
        const float* p = in + j * n + i;
        value = (1 - fv) * ((1 - fu) * p[0] + fu * p[1]) + fv * ((1 - fu) * p[n] + fu * p[n + 1]);
    }
    out[y * n + x] = value;
}

KERNEL deposit_charge(const int* __restrict__ position, const float* __restrict__ charge,
                      float* density, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int cell = position[i] >> 8;
    float fraction = (position[i] & 255) / 256.0f, q = charge[i];
    atomicAdd(&density[cell], q * (1.0f - fraction));
    atomicAdd(&density[cell + 1], q * fraction);
}

KERNEL max_unpool(const float* values, const int* which, float* out, int w, int total) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += gridDim.x * blockDim.x) {
        int x = i % w, y = i / w, k = which[i];
        out[(2 * y + k / 2) * 2 * w + 2 * x + k % 2] = values[i];
    }
}

KERNEL take_along_rows(const float* x, const int* index, float* out, int cols, int picks,
                       int total) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < total) out[i] = x[(size_t)(i / picks) * cols + index[i]];
}

KERNEL decode_codebook(const uchar4* __restrict__ codes, const float* __restrict__ book,
                       float4* __restrict__ out, int n) {
    __shared__ float table[256];
    table[threadIdx.x] = book[threadIdx.x];
    __syncthreads();
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) {
        uchar4 c = codes[i];
        out[i] = make_float4(table[c.x], table[c.y], table[c.z], table[c.w]);
    }
}

KERNEL push_ranks(const int* __restrict__ targets, const double* __restrict__ rank, double* next,
                  int degree, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n) return;
    double share = rank[v] / degree;
    for (int e = v * degree; e < (v + 1) * degree; ++e) atomicAdd(&next[targets[e]], share);
}

__device__ __forceinline__ unsigned spread_bits(unsigned v) {
    v = (v | v << 8) & 0x00ff00ff;
    v = (v | v << 4) & 0x0f0f0f0f;
    v = (v | v << 2) & 0x33333333;
    return (v | v << 1) & 0x55555555;
}

KERNEL to_morton_order(const unsigned* __restrict__ in, unsigned* __restrict__ out, int n) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[spread_bits(x) | spread_bits(y) << 1] = in[y * n + x];
}

KERNEL token_and_position(const int* __restrict__ tokens, const float4* __restrict__ words,
                          const float4* __restrict__ positions, float4* __restrict__ out,
                          int length, int quads) {
    int t = blockIdx.x;
    const float4* word = words + (size_t)tokens[t] * quads;
    const float4* position = positions + (size_t)(t % length) * quads;
    for (int c = threadIdx.x; c < quads; c += blockDim.x) {
        float4 a = word[c], b = position[c];
        out[(size_t)t * quads + c] = make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    }
}

KERNEL im2col_patches(const float* image, float* columns, int channels, int height, int width,
                      int ksize) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= channels * height * width) return;
    int x = index % width, y = index / width % height, c = index / width / height;
    int pad = ksize / 2;
    float* dst = columns + (c * ksize * ksize * height + y) * width + x;
    for (int i = 0; i < ksize; ++i) {
        for (int j = 0; j < ksize; ++j) {
            int yy = y + i - pad, xx = x + j - pad;
            bool inside = yy >= 0 && xx >= 0 && yy < height && xx < width;
            *dst = inside ? image[(c * height + yy) * width + xx] : 0.0f;
            dst += height * width;
        }
    }
}

KERNEL spring_forces(const int2* __restrict__ springs, const float3* __restrict__ pos, float* force,
                     float stiffness, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int2 ends = springs[i];
        float3 a = pos[ends.x], b = pos[ends.y];
        float dx = b.x - a.x, dy = b.y - a.y, dz = b.z - a.z;
        float f = stiffness * (1.0f - rsqrtf(dx * dx + dy * dy + dz * dz + 1e-6f));
        atomicAdd(&force[3 * ends.x + 0], f * dx);
        atomicAdd(&force[3 * ends.x + 1], f * dy);
        atomicAdd(&force[3 * ends.x + 2], f * dz);
    }
}

KERNEL bloom_query(const uint32_t* __restrict__ keys, const uint32_t* __restrict__ bits,
                   unsigned char* __restrict__ found, int mask, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    uint32_t h = keys[i] * 0x85ebca6bu;
    h ^= h >> 13;
    uint32_t step = (h * 0xc2b2ae35u >> 7) | 1, all = 1;
#pragma unroll
    for (int k = 0; k < 4; ++k, h += step) all &= __ldg(&bits[(h >> 5) & mask]) >> (h & 31);
    found[i] = all;
}

KERNEL combine_experts(const half2* __restrict__ expert_rows, const int* __restrict__ row_of,
                       const float* __restrict__ gates, half2* out, int top_k, int pairs) {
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

KERNEL splat_depth(const int* xs, const int* ys, const int* depths, int* zbuffer, int width,
                   int height, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int x = xs[i], y = ys[i];
    if (x < 0 || x >= width || y < 0 || y >= height) return;
    atomicMax(&zbuffer[y * width + x], depths[i]);
}

KERNEL element_averages(const int4* __restrict__ tets, const double* __restrict__ nodal,
                        const double* __restrict__ volume, double* __restrict__ out, int n) {
    for (int e = blockIdx.x * blockDim.x + threadIdx.x; e < n; e += gridDim.x * blockDim.x) {
        int4 v = tets[e];
        out[e] = 0.25 * volume[e] * (nodal[v.x] + nodal[v.y] + nodal[v.z] + nodal[v.w]);
    }
}

// Linear blend skinning: four bones a vertex, each a 3x4 matrix.
KERNEL skin_vertices(const float* __restrict__ rest, const ushort4* __restrict__ joints,
                     const float4* __restrict__ weights, const float4* __restrict__ bones,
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
KERNEL build_cell_lists(const float4* __restrict__ positions, int* counts, int* members,
                        float per_length, int side, int capacity, int n) {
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

// Beamforms an ultrasound image from the echoes of one plane wave, with Hann apodization.
KERNEL delay_and_sum(const int16_t* __restrict__ echoes, float* __restrict__ image, int width,
                     int depth, int channels, int samples, float pitch, float spacing) {
    int iz = blockIdx.x * blockDim.x + threadIdx.x;
    int ix = blockIdx.y * blockDim.y + threadIdx.y;
    if (ix >= width || iz >= depth) return;
    float x = (ix - 0.5f * width) * spacing;
    float z = 32.0f + iz * spacing;
    float turn = 6.2831853f / channels;
    float sum = 0.0f;
#pragma unroll 4
    for (int c = 0; c < channels; ++c) {
        float dx = x - (c - 0.5f * channels) * pitch;
        float delay = fminf(z + sqrtf(dx * dx + z * z), samples - 2.0f);
        int at = (int)delay;
        float early = echoes[c * samples + at], late = echoes[c * samples + at + 1];
        float weight = 0.5f - 0.5f * __cosf(turn * (c + 0.5f));
        sum += weight * (early + (delay - at) * (late - early));
    }
    image[ix * depth + iz] = sum;
}

// Spreads each visibility over 4x4 cells of the uv grid; positions are in eighths of a cell.
KERNEL grid_visibilities(const int2* __restrict__ positions, const float2* __restrict__ values,
                         const float* __restrict__ taper, float2* grid, int count, int side) {
    int du = threadIdx.x & 3, dv = (threadIdx.x >> 2) & 3;
    int groups = gridDim.x * blockDim.x / 16;
    for (int i = (blockIdx.x * blockDim.x + threadIdx.x) / 16; i < count; i += groups) {
        int2 p = positions[i];
        float2 value = values[i];
        float weight = taper[(p.x & 7) * 4 + du] * taper[(p.y & 7) * 4 + dv];
        float2* cell = grid + (size_t)((p.y >> 3) + dv) * side + (p.x >> 3) + du;
        atomicAdd(&cell->x, weight * value.x);
        atomicAdd(&cell->y, weight * value.y);
    }
}

static __device__ unsigned bootstrap_xorshift(unsigned& state) {
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

// Each thread resamples the (x, y) pairs with replacement and fits the regression slope.
KERNEL bootstrap_slopes(const float* __restrict__ x, const float* __restrict__ y, float* slopes,
                        int n, int draws, int replicates) {
    int b = blockIdx.x * blockDim.x + threadIdx.x;
    if (b >= replicates) return;
    unsigned state = 2654435761u * (b + 1);
    float sx = 0, sy = 0, sxx = 0, sxy = 0;
    for (int k = 0; k < draws; k++) {
        int i = bootstrap_xorshift(state) % n;
        sx += x[i];
        sy += y[i];
        sxx += x[i] * x[i];
        sxy += x[i] * y[i];
    }
    slopes[b] = (draws * sxy - sx * sy) / (draws * sxx - sx * sx);
}

// Applies an LU panel's row interchanges in order to row-major matrices, a thread to a column.
KERNEL apply_row_pivots(double* matrices, const int* pivots, int rows, int cols, int panel) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;
    double* a = matrices + (size_t)blockIdx.y * rows * cols;
    const int* ipiv = pivots + blockIdx.y * panel;
    for (int k = 0; k < panel; k++) {
        int p = ipiv[k];
        if (p != k) {
            double tmp = a[k * cols + col];
            a[k * cols + col] = a[p * cols + col];
            a[p * cols + col] = tmp;
        }
    }
}

// Multifrontal extend-add: adds the lower half of each child's update into its parent's front.
KERNEL extend_add_fronts(const double* updates, const int* jitter, double* fronts, int m,
                         int front_size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    long child = blockIdx.z;
    if (i < m && j <= i) {
        int spread = front_size / m;
        int row = i * spread + jitter[child * m + i];
        int col = j * spread + jitter[child * m + j];
        double* front = fronts + (child / 2) * front_size * front_size;
        atomicAdd(&front[col * front_size + row], updates[(child * m + j) * m + i]);
    }
}

// Casts the selected strings of a heap to CHAR(width), padded with blanks; eight lanes a string.
KERNEL take_strings_padded(const char* __restrict__ heap, const uint32_t* __restrict__ starts,
                           const uint8_t* __restrict__ lengths, const int* __restrict__ selection,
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
KERNEL sparse_adagrad_step(float* weights, float* squares, const float* grads,
                           const int64_t* local_rows, int shards, int shard_rows, int dim,
                           float rate) {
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
KERNEL snowflake_lookup(const int* __restrict__ order_of_line,
                        const int* __restrict__ customer_of_order,
                        const uint32_t* __restrict__ balance_valid,
                        const double* __restrict__ balance, double* __restrict__ out,
                        uint32_t* __restrict__ out_valid, size_t lines) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    bool valid = false;
    if (i < lines) {
        int customer = customer_of_order[order_of_line[i]];
        valid = (balance_valid[customer >> 5] >> (customer & 31)) & 1;
        out[i] = valid ? balance[customer] : 0.0;
    }
    unsigned word = __ballot_sync(ALL, valid);
    if ((threadIdx.x & 31) == 0 && i < lines) out_valid[i >> 5] = word;
}

// Writes each token's keys and values to its slot of a cache laid out [page][head][16][dim].
KERNEL paged_cache_write(const __half2* __restrict__ keys,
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
KERNEL spring_force_scatter(const int2* springs, const float4* positions,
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
