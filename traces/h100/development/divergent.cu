// Divergent loops.
#include "common.cuh"

KERNEL collatz(int* y) {
    unsigned v = GLOBAL_ID % 65536 + 1, steps = 0;
    while (v != 1) v = v & 1 ? 3 * v + 1 : v / 2, steps++;
    y[GLOBAL_ID] = steps;
}

KERNEL uneven_loop(const int* x, float* y) {
    float v = 1;
    int trips = x[GLOBAL_ID];
#pragma unroll 1
    for (int k = 0; k < trips; k++) v = v * 0.5f + 1;
    y[GLOBAL_ID] = v;
}

KERNEL two_paths(const int* x, float* y, int trips) {
    float v = 1;
    int bits = x[GLOBAL_ID];
#pragma unroll 1
    for (int k = 0; k < trips; k++) {
        if (bits >> (k & 7) & 1) {
#pragma unroll
            for (int j = 0; j < 12; j++) v = v * 0.5f + 1;
        } else {
#pragma unroll
            for (int j = 0; j < 12; j++) v = v * v * 0.125f;
        }
    }
    y[GLOBAL_ID] = v;
}

KERNEL mandelbrot(int* y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y, k = 0;
    float p = 3.0f * c / n - 2, q = 3.0f * r / n - 1.5f, u = 0, v = 0;
    for (; k < 128 && u * u + v * v < 4; k++) {
        float w = u * u - v * v + p;
        v = 2 * u * v + q, u = w;
    }
    y[r * n + c] = k;
}

KERNEL binary_search(const int* keys, const int* sorted, int* y, int n) {
    int key = keys[GLOBAL_ID], low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    y[GLOBAL_ID] = low;
}

KERNEL euclid(const unsigned* x, unsigned* y) {
    unsigned a = x[GLOBAL_ID] + 1, b = GLOBAL_ID + 1;
    while (b) {
        unsigned rest = a % b;
        a = b, b = rest;
    }
    y[GLOBAL_ID] = a;
}

KERNEL ragged_sums(const int* lengths, const float* x, float* y, int n) {
    float sum = 0;
    int length = lengths[GLOBAL_ID];
#pragma unroll 1
    for (int k = 0; k < length; k++) sum += x[k * n + GLOBAL_ID];
    y[GLOBAL_ID] = sum;
}

KERNEL trial_division(const unsigned* numbers, uint8_t* prime, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned v = numbers[i] | 1;
    bool found = v > 1;
    for (unsigned d = 3; d * d <= v; d += 2)
        if (v % d == 0) {
            found = false;
            break;
        }
    prime[i] = found;
}

KERNEL newton_cube_root(const int* in, float* out, int n, float tolerance) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float a = in[i] + 1.0f, x = a, step;
    int trips = 0;
    do {
        step = (x - a / (x * x)) * (1.0f / 3.0f);
        x -= step;
    } while (fabsf(step) > tolerance * x && ++trips < 64);
    out[i] = x;
}

KERNEL poisson_knuth(const int* __restrict__ rates, int* __restrict__ counts, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        unsigned state = i * 2654435761u + 12345u;
        float limit = __expf(-(float)rates[i]), p = 1.0f;
        int k = 0;
        do {
            state ^= state << 13, state ^= state >> 17, state ^= state << 5;
            p *= (state >> 8) * (1.0f / 16777216.0f);
            ++k;
        } while (p > limit);
        counts[i] = k - 1;
    }
}

KERNEL linear_probe(const int* __restrict__ table, const int* __restrict__ keys,
                    int* __restrict__ slots, int mask, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int key = keys[i];
    unsigned slot = (key * 2654435761u >> 7) & mask;
    for (int probes = 0; probes < 64; ++probes) {
        int stored = table[slot];
        if (stored == key || stored == 0) break;
        slot = (slot + 1) & mask;
    }
    slots[i] = slot;
}

KERNEL tree_inference(const int* __restrict__ feature, const float* __restrict__ threshold,
                      const float* __restrict__ x, float* __restrict__ score, int trees, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float total = 0.0f;
    for (int t = 0; t < trees; ++t) {
        int node = 1, f;
        while (node < 512 && (f = feature[t * 1024 + node]) < 16)
            node = 2 * node + (x[i * 16 + f] > threshold[t * 1024 + node]);
        total += threshold[t * 1024 + node];
    }
    score[i] = total;
}

KERNEL march_spheres(float* depth, int w, int h, int limit) {
    int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
    if (px >= w || py >= h) return;
    float dx = (2.0f * px - w) / h, dy = (2.0f * py - h) / h;
    float dz = rsqrtf(dx * dx + dy * dy + 1.0f), t = 0.0f;
    dx *= dz, dy *= dz;
    for (int step = 0; step < limit && t < 20.0f; ++step) {
        float x = t * dx, y = t * dy, z = t * dz;
        x -= floorf(x) + 0.5f, y -= floorf(y) + 0.5f, z -= floorf(z) + 0.5f;
        float distance = sqrtf(x * x + y * y + z * z) - 0.3f;
        if (distance < 1e-3f) break;
        t += distance;
    }
    depth[py * w + px] = t;
}

KERNEL insertion_sort_rows(const int* __restrict__ in, int* __restrict__ out, int n) {
    __shared__ int s[16][64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    for (int k = 0; k < 16; ++k) {
        int key = in[k * n + i], j = k;
        for (; j > 0 && s[j - 1][t] > key; --j) s[j][t] = s[j - 1][t];
        s[j][t] = key;
    }
    for (int k = 0; k < 16; ++k) out[k * n + i] = s[k][t];
}

KERNEL string_hashes(const uint8_t* text, unsigned* hashes, int pitch, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const uint8_t* s = text + (size_t)i * pitch;
    unsigned h = 2166136261u;
    for (int k = 0; k < pitch && s[k] != 0; ++k) h = (h ^ s[k]) * 16777619u;
    hashes[i] = h;
}

KERNEL solve_kepler(const int* __restrict__ orbits, float* __restrict__ anomaly, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float e = (orbits[i] & 1023) * (0.95f / 1024), mean = (orbits[i] >> 10) * (6.2831f / 1024);
    float E = e < 0.8f ? mean : 3.14159f;
    for (int trip = 0; trip < 20; ++trip) {
        float error = E - e * __sinf(E) - mean;
        if (fabsf(error) < 1e-4f) break;
        E -= error / (1.0f - e * __cosf(E));
    }
    anomaly[i] = E;
}

KERNEL follow_chains(const int* __restrict__ next, const float* __restrict__ weight,
                     float* __restrict__ total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0.0f;
    for (int node = i, hops = 0; node < n && hops < 32; node = next[node], ++hops)
        sum += weight[node];
    total[i] = sum;
}

KERNEL cutoff_forces(const int4* __restrict__ cells, float* __restrict__ force, int neighbours,
                     int n, float cutoff2) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int4 me = cells[i];
    float f = 0.0f;
    for (int j = i + 1; j <= min(i + neighbours, n - 1); ++j) {
        int4 other = cells[j];
        float dx = me.x - other.x, dy = me.y - other.y, dz = me.z - other.z;
        float r2 = dx * dx + dy * dy + dz * dz;
        if (r2 >= cutoff2 || r2 == 0.0f) continue;
        float s2 = 1.0f / r2, s6 = s2 * s2 * s2;
        f += 24.0f * s2 * s6 * (2.0f * s6 - 1.0f) * dx;
    }
    force[i] = f;
}

KERNEL longest_match(const uint8_t* __restrict__ text, int* __restrict__ best, int window, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int longest = 0;
    for (int back = 1; back <= min(window, i); ++back) {
        int length = 0;
        while (i + length < n && length < 16 && text[i + length] == text[i + length - back])
            ++length;
        longest = max(longest, length);
    }
    best[i] = longest;
}

KERNEL photon_transport(const uint32_t* seeds, float* depth, int n, float albedo, float thickness) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    uint32_t state = seeds[i] * 747796405u + 2891336453u;
    auto uniform = [&]() {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        return ((state >> 8) + 1) * (1.0f / 16777216.0f);
    };
    float z = 0.0f, mu = 1.0f;
    while (true) {
        z -= mu * __logf(uniform());
        if (z < 0.0f || z > thickness) break;
        if (uniform() > albedo) break;
        mu = 2.0f * uniform() - 1.0f;
    }
    depth[i] = z;
}

KERNEL encode_varints(const uint32_t* __restrict__ values, unsigned char* __restrict__ bytes,
                      int* sizes, int groups, int per_group) {
    int g = blockIdx.x * blockDim.x + threadIdx.x;
    if (g >= groups) return;
    unsigned char* dst = bytes + (size_t)g * per_group * 5;
    int size = 0;
    for (int j = 0; j < per_group; ++j) {
        uint32_t v = values[j * groups + g];
        while (v >= 0x80) {
            dst[size++] = v | 0x80;
            v >>= 7;
        }
        dst[size++] = v;
    }
    sizes[g] = size;
}

KERNEL gamma_series(const int* points, double* out, int n, float shape) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        double x = 0.01 * points[i], a = shape, term = 1.0 / a, sum = term;
        for (int k = 0; k < 200; ++k) {
            a += 1.0;
            term *= x / a;
            sum += term;
            if (fabs(term) < fabs(sum) * 1e-12) break;
        }
        out[i] = sum;
    }
}

KERNEL voxel_traversal(const unsigned char* __restrict__ grid, int* hits, int side, int width,
                       int height) {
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

KERNEL intersect_postings(const int* __restrict__ gaps, const int2* __restrict__ pairs, int* common,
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

KERNEL bond_yields(const int* periods, const int* discounts, float* yields, int n, float coupon) {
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

KERNEL fenwick_queries(const long long* __restrict__ tree, const int2* __restrict__ ranges,
                       long long* sums, int n) {
    for (int q = blockIdx.x * blockDim.x + threadIdx.x; q < n; q += gridDim.x * blockDim.x) {
        int2 r = ranges[q];
        long long sum = 0;
        for (int i = max(r.x, r.y); i > 0; i -= i & -i) sum += tree[i];
        for (int i = min(r.x, r.y); i > 0; i -= i & -i) sum -= tree[i];
        sums[q] = sum;
    }
}

// The even-odd rule for each point and its candidate polygon, which has 3 + extra corners.
KERNEL points_in_polygons(const float2* __restrict__ points, const int* __restrict__ candidate,
                          const float2* __restrict__ corners, const int* __restrict__ extra,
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
KERNEL adaptive_oscillators(const int* __restrict__ damping_percent, float2* __restrict__ states,
                            int* __restrict__ attempts, float duration, float tolerance, int n) {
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

// Rasterizes small triangles into a visibility buffer, a thread to each; corners in 1/4 pixels.
KERNEL rasterize_microtriangles(const ushort2* __restrict__ origins,
                                const uchar2* __restrict__ corners,
                                const uint8_t* __restrict__ nearness, unsigned* visible, int count,
                                int width) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= count) return;
    uchar2 a = corners[3 * t], b = corners[3 * t + 1], c = corners[3 * t + 2];
    int area = (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
    if (area <= 0) return;
    int left = min(a.x, min(b.x, c.x)) / 4, right = max(a.x, max(b.x, c.x)) / 4;
    int top = min(a.y, min(b.y, c.y)) / 4, bottom = max(a.y, max(b.y, c.y)) / 4;
    ushort2 origin = origins[t];
    unsigned packed = (unsigned)nearness[t] << 24 | t;
    for (int y = top; y <= bottom; ++y) {
        for (int x = left; x <= right; ++x) {
            int px = 4 * x + 2, py = 4 * y + 2;
            int w0 = (b.x - a.x) * (py - a.y) - (b.y - a.y) * (px - a.x);
            int w1 = (c.x - b.x) * (py - b.y) - (c.y - b.y) * (px - b.x);
            if (w0 >= 0 && w1 >= 0 && w0 + w1 <= area) {
                atomicMax(&visible[(origin.y + y) * width + origin.x + x], packed);
            }
        }
    }
}

static __device__ float outbreak_uniform(uint32_t& state) {
    state = state * 747796405u + 2891336453u;
    uint32_t word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return ((((word >> 22) ^ word) >> 8) + 1) * (1.0f / 16777216.0f);
}

// Simulates an SIR outbreak in each thread by Gillespie's method until it ends or time is up.
KERNEL gillespie_outbreaks(const uint32_t* seeds, int* cases, float* durations, int trials,
                           int population, float contact, float recovery, float horizon) {
    int trial = blockIdx.x * blockDim.x + threadIdx.x;
    if (trial >= trials) return;
    uint32_t state = seeds[trial];
    int susceptible = population - 1, infected = 1;
    float time = 0.0f;
    while (infected > 0 && time < horizon) {
        float infection = contact * susceptible * infected;
        float total = infection + recovery * infected;
        time -= __logf(outbreak_uniform(state)) / total;
        if (outbreak_uniform(state) * total < infection) {
            --susceptible;
            ++infected;
        } else {
            --infected;
        }
    }
    cases[trial] = population - susceptible;
    durations[trial] = time;
}

// Extends each seed to the right without gaps until its score falls xdrop below the best so far.
KERNEL xdrop_extend_seeds(const char* query, const char* subject, const int* query_at,
                          const int* subject_at, int2* results, int seeds, int query_length,
                          int subject_length, int xdrop) {
    int s = blockIdx.x * blockDim.x + threadIdx.x;
    if (s >= seeds) return;
    int q = query_at[s], t = subject_at[s];
    int score = 0, best = 0, best_length = 0;
    for (int k = 0; q + k < query_length && t + k < subject_length; k++) {
        score += query[q + k] == subject[t + k] ? 2 : -3;
        if (score > best) {
            best = score;
            best_length = k + 1;
        } else if (best - score > xdrop) {
            break;
        }
    }
    results[s] = make_int2(best, best_length);
}

static __device__ float autocall_uniform(uint64_t* state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return ((*state >> 40) + 0.5f) / 16777216.0f;
}

// Simulates an autocallable note until it is called or matures, with polar-method normals.
KERNEL autocall_payoffs(float* payoffs, int paths, int dates, float vol, float rate, float coupon) {
    int path = blockIdx.x * blockDim.x + threadIdx.x;
    if (path >= paths) return;
    uint64_t state = (path + 1) * 0x9E3779B97F4A7C15ULL;
    state ^= state >> 29;
    const float dt = 0.25f;
    float spot = 1.0f;
    bool knocked_in = false;
    for (int d = 1; d <= dates; d++) {
        float u, v, s;
        do {
            u = 2.0f * autocall_uniform(&state) - 1.0f;
            v = 2.0f * autocall_uniform(&state) - 1.0f;
            s = u * u + v * v;
        } while (s >= 1.0f || s == 0.0f);
        float z = u * sqrtf(-2.0f * logf(s) / s);
        spot *= expf((rate - 0.5f * vol * vol) * dt + vol * sqrtf(dt) * z);
        if (spot < 0.6f) knocked_in = true;
        if (spot >= 1.05f) {
            payoffs[path] = (1.0f + coupon * d) * expf(-rate * d * dt);
            return;
        }
    }
    payoffs[path] = (knocked_in ? fminf(spot, 1.0f) : 1.0f) * expf(-rate * dates * dt);
}

// SQL LIKE on dictionary-coded characters, going back to the last wildcard after a mismatch.
KERNEL match_like_pattern(const uint8_t* text, const int* lengths, const uint8_t* pattern,
                          uint8_t* matches, int rows, int width, int pattern_length, int wildcard) {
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
KERNEL truncated_normal_init(float* weights, int64_t n, unsigned seed, float deviation) {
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
KERNEL skyline_by_group(const int* __restrict__ price, const float* __restrict__ distance,
                        const int16_t* __restrict__ delay, int* __restrict__ beaten_by, int rows,
                        int group) {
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

static __device__ float torus_scene_distance(float x, float y, float z) {
    float ring = sqrtf(x * x + z * z) - 1.0f;
    float torus = sqrtf(ring * ring + y * y) - 0.35f;
    return fminf(torus, y + 0.6f);
}

// Sphere-traces a torus above a floor and writes the depth of each pixel.
KERNEL torus_depth_march(float* depth, int width, int height, int max_steps) {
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
KERNEL composite_ray_samples(const int* __restrict__ sample_counts,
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
KERNEL poisson_photon_draws(const float* rates, int* photons, unsigned seed,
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
