// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

constexpr unsigned kAllLanes = 0xffffffffu;

// Copies

// Moves the band of a column-major matrix into LAPACK's band storage, with kl spare rows on top.
extern "C" __global__ void dense_to_band(const double *a, double *ab, int n, int kl, int ku) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    int ldab = 2 * kl + ku + 1;
    if (r >= ldab || j >= n) return;
    int i = j + r - kl - ku;
    if (r >= kl && i >= 0 && i < n) {
        ab[(size_t)j * ldab + r] = a[(size_t)j * n + i];
    } else {
        ab[(size_t)j * ldab + r] = 0.0;
    }
}

// Turns minus-strand reads (bases 0 to 3) and their qualities to the other strand, in place.
extern "C" __global__ void flip_minus_strand_reads(unsigned char *bases, unsigned char *quals,
                                                   const int *is_minus, int read_length) {
    long read = blockIdx.x;
    if (!is_minus[read]) return;
    unsigned char *b = bases + read * read_length;
    unsigned char *q = quals + read * read_length;
    for (int i = threadIdx.x; i < (read_length + 1) / 2; i += blockDim.x) {
        int j = read_length - 1 - i;
        unsigned char left = b[i], right = b[j];
        b[i] = 3 - right;
        b[j] = 3 - left;
        unsigned char tmp = q[i];
        q[i] = q[j];
        q[j] = tmp;
    }
}

// Gathers and scatters

static __device__ unsigned bootstrap_xorshift(unsigned &state) {
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

// Each thread resamples the (x, y) pairs with replacement and fits the regression slope.
extern "C" __global__ void bootstrap_slopes(const float *__restrict__ x,
                                            const float *__restrict__ y, float *slopes, int n,
                                            int draws, int replicates) {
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
extern "C" __global__ void apply_row_pivots(double *matrices, const int *pivots, int rows,
                                            int cols, int panel) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;
    double *a = matrices + (size_t)blockIdx.y * rows * cols;
    const int *ipiv = pivots + blockIdx.y * panel;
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
extern "C" __global__ void extend_add_fronts(const double *updates, const int *jitter,
                                             double *fronts, int m, int front_size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    long child = blockIdx.z;
    if (i < m && j <= i) {
        int spread = front_size / m;
        int row = i * spread + jitter[child * m + i];
        int col = j * spread + jitter[child * m + j];
        double *front = fronts + (child / 2) * front_size * front_size;
        atomicAdd(&front[col * front_size + row], updates[(child * m + j) * m + i]);
    }
}

// Stencils and convolutions

// One explicit time step of Heston's equation on a grid of spot prices by variances.
extern "C" __global__ void heston_explicit_step(const double *u, double *next, int ns, int nv,
                                                double dv, double dt, double rate) {
    const double kappa = 1.5, theta = 0.04, sigma = 0.3, rho = -0.7;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= ns || j >= nv) return;
    int c = j * ns + i;
    if (i == 0 || j == 0 || i == ns - 1 || j == nv - 1) {
        next[c] = u[c];
        return;
    }
    double v = j * dv;
    double us = (u[c + 1] - u[c - 1]) / 2;
    double uss = u[c + 1] - 2 * u[c] + u[c - 1];
    double uv = (u[c + ns] - u[c - ns]) / (2 * dv);
    double uvv = (u[c + ns] - 2 * u[c] + u[c - ns]) / (dv * dv);
    double usv = (u[c + ns + 1] - u[c + ns - 1] - u[c - ns + 1] + u[c - ns - 1]) / (4 * dv);
    next[c] = u[c] + dt * (0.5 * v * i * i * uss + rho * sigma * v * i * usv +
                           0.5 * sigma * sigma * v * uvv + rate * i * us +
                           kappa * (theta - v) * uv - rate * u[c]);
}

// Slides a position weight matrix of up to 32 columns along both strands; keeps the better score.
extern "C" __global__ void score_motif_windows(const unsigned char *__restrict__ genome,
                                               const float *__restrict__ weights,
                                               float *__restrict__ scores, size_t length,
                                               int width) {
    __shared__ float pwm[32][4];
    for (int k = threadIdx.x; k < width * 4; k += blockDim.x) pwm[k / 4][k % 4] = weights[k];
    __syncthreads();
    size_t pos = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (pos + width > length) return;
    float plus = 0.0f, minus = 0.0f;
    for (int k = 0; k < width; k++) {
        int base = genome[pos + k];
        plus += pwm[k][base];
        minus += pwm[width - 1 - k][3 - base];
    }
    scores[pos] = fmaxf(plus, minus);
}

// Rolls an American put back through a binomial lattice of up to 255 steps, a block to an option.
extern "C" __global__ void american_put_lattice(const float *moneyness, float *prices, int steps,
                                                float vol, float rate, float years) {
    __shared__ float value[256];
    int node = threadIdx.x;
    float strike = 100.0f + 2.0f * moneyness[blockIdx.x];
    float dt = years / steps;
    float up = expf(vol * sqrtf(dt));
    float discount = expf(-rate * dt);
    float p = (1.0f / discount - 1.0f / up) / (up - 1.0f / up);
    float spot = 100.0f * powf(up, 2 * node - steps);
    if (node <= steps) value[node] = fmaxf(strike - spot, 0.0f);
    __syncthreads();
    for (int t = steps - 1; t >= 0; t--) {
        float hold = 0.0f;
        if (node <= t) hold = discount * (p * value[node + 1] + (1.0f - p) * value[node]);
        __syncthreads();
        spot *= up;
        if (node <= t) value[node] = fmaxf(hold, strike - spot);
        __syncthreads();
    }
    if (node == 0) prices[blockIdx.x] = value[0];
}

// Scans

// Sweeps a market order through each book, a warp to a book: the fill at every level, and its cost.
extern "C" __global__ void sweep_order_books(const int *__restrict__ sizes,
                                             const long long *__restrict__ wanted, int *fills,
                                             long long *costs, int books, int levels) {
    int book = blockIdx.x * blockDim.y + threadIdx.y;
    int lane = threadIdx.x;
    if (book >= books) return;
    long long left = wanted[book], cost = 0;
    for (int first = 0; first < levels; first += 32) {
        int level = first + lane;
        int size = level < levels ? sizes[book * levels + level] : 0;
        long long depth = size;
        for (int d = 1; d < 32; d *= 2) {
            long long other = __shfl_up_sync(kAllLanes, depth, d);
            if (lane >= d) depth += other;
        }
        long long fill = max(0LL, min((long long)size, left - (depth - size)));
        if (level < levels) fills[book * levels + level] = (int)fill;
        cost += fill * (10000 + level);
        left -= __shfl_sync(kAllLanes, depth, 31);
    }
    for (int d = 16; d > 0; d /= 2) cost += __shfl_down_sync(kAllLanes, cost, d);
    if (lane == 0) costs[book] = cost;
}

// The running enrichment score of each gene set down a ranked list, by a block of 128 threads.
extern "C" __global__ void running_enrichment(const unsigned char *labels, const float *metric,
                                              float *running, int genes) {
    __shared__ float hit_sums[128];
    __shared__ int miss_counts[128];
    const unsigned char *label = labels + (long)blockIdx.x * genes;
    float *out = running + (long)blockIdx.x * genes;
    int t = threadIdx.x;
    int chunk = (genes + 127) / 128;
    int begin = t * chunk, end = min(begin + chunk, genes);
    float hits = 0.0f;
    int misses = 0;
    for (int g = begin; g < end; g++) {
        if (label[g] == 0) hits += fabsf(metric[g]);
        else misses++;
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
        if (label[g] == 0) hits += fabsf(metric[g]);
        else misses++;
        out[g] = hits / all_hits - misses / all_misses;
    }
}

// Histograms

// Counts the four bases seen at every reference position, skipping calls of low quality.
extern "C" __global__ void pileup_base_counts(const uint8_t *bases, const uint8_t *quals,
                                              const int *starts, unsigned *counts, long calls,
                                              int read_length, int min_quality) {
    long stride = (long)gridDim.x * blockDim.x;
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < calls; i += stride) {
        if (quals[i] < min_quality) continue;
        long read = i / read_length;
        long position = starts[read] + i % read_length;
        atomicAdd(&counts[4 * position + bases[i]], 1u);
    }
}

// Splits each cash flow's present value between the two tenor pillars around its payment day.
extern "C" __global__ void cashflow_ladder(const int *__restrict__ days,
                                           const double *__restrict__ amounts, double *ladder,
                                           int n, double rate) {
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

// Row and column reductions

// Reflects every column in the unit direction of v, in place, by a block of 128 threads to each.
extern "C" __global__ void apply_householder(double *a, const double *v, int rows, int lda) {
    __shared__ double dots[128], norms[128];
    double *column = a + (size_t)blockIdx.x * lda;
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
extern "C" __global__ void hardy_weinberg_test(const signed char *genotypes, float *chi2,
                                               int people, int snps) {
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
extern "C" __global__ void shannon_diversity(const int *__restrict__ counts,
                                             float *__restrict__ diversity,
                                             int *__restrict__ richness, int samples, int species) {
    int sample = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    int lane = threadIdx.x % 32;
    if (sample >= samples) return;
    const int *row = counts + (size_t)sample * species;
    int total = 0;
    for (int s = lane; s < species; s += 32) total += row[s];
    for (int d = 16; d > 0; d /= 2) total += __shfl_xor_sync(kAllLanes, total, d);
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
        h += __shfl_down_sync(kAllLanes, h, d);
        present += __shfl_down_sync(kAllLanes, present, d);
    }
    if (lane == 0) {
        diversity[sample] = h;
        richness[sample] = present;
    }
}

// Tiled matrix products

// Covariances of assets' returns over the days on which both traded, in 16 by 16 tiles.
extern "C" __global__ void pairwise_complete_covariance(const float *returns, float *cov, int days,
                                                        int assets, float missing) {
    __shared__ float xs[16][16], ys[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    float sx = 0, sy = 0, sxy = 0;
    int n = 0;
    for (int first = 0; first < days; first += 16) {
        int day = first + ty, other = blockIdx.y * 16 + tx;
        xs[ty][tx] = day < days && other < assets ? returns[day * assets + other] : missing;
        ys[ty][tx] = day < days && col < assets ? returns[day * assets + col] : missing;
        __syncthreads();
        for (int k = 0; k < 16; k++) {
            float x = xs[k][ty], y = ys[k][tx];
            if (x != missing && y != missing) {
                sx += x;
                sy += y;
                sxy += x * y;
                n++;
            }
        }
        __syncthreads();
    }
    if (row < assets && col < assets)
        cov[row * assets + col] = n > 1 ? (sxy - sx * sy / n) / (n - 1) : 0.0f;
}

// Felsenstein pruning of 20 amino acid states: both children's products, for 16 sites to a block.
extern "C" __global__ void prune_protein_partials(const double *__restrict__ p_left,
                                                  const double *__restrict__ p_right,
                                                  const double *__restrict__ left,
                                                  const double *__restrict__ right,
                                                  double *__restrict__ parent, int sites) {
    __shared__ double pl[20][20], pr[20][20], l[16][20], r[16][20];
    int state = threadIdx.x, ty = threadIdx.y;
    int site = blockIdx.x * 16 + ty;
    int category = blockIdx.y;
    for (int k = ty; k < 20; k += 16) {
        pl[k][state] = p_left[category * 400 + k * 20 + state];
        pr[k][state] = p_right[category * 400 + k * 20 + state];
    }
    size_t at = ((size_t)category * sites + site) * 20 + state;
    if (site < sites) {
        l[ty][state] = left[at];
        r[ty][state] = right[at];
    }
    __syncthreads();
    if (site >= sites) return;
    double a = 0.0, b = 0.0;
    for (int k = 0; k < 20; k++) {
        a += pl[state][k] * l[ty][k];
        b += pr[state][k] * r[ty][k];
    }
    parent[at] = a * b;
}

// A tensor's unfolding times the Khatri-Rao product of b and c, of rank 32; 32 by 8 threads.
extern "C" __global__ void khatri_rao_product(const float *x, const float *b, const float *c,
                                              float *out, int ni, int nj, int nk) {
    __shared__ float xs[32][33];
    __shared__ float cs[32][32];
    int r = threadIdx.x, ty = threadIdx.y;
    int i0 = blockIdx.x * 32, j = blockIdx.y;
    float acc[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    for (int k0 = 0; k0 < nk; k0 += 32) {
        for (int y = ty; y < 32; y += 8) {
            bool inside = i0 + y < ni && k0 + r < nk;
            xs[y][r] = inside ? x[((long)(i0 + y) * nj + j) * nk + k0 + r] : 0.0f;
            cs[y][r] = k0 + y < nk ? c[(k0 + y) * 32 + r] : 0.0f;
        }
        __syncthreads();
        for (int k = 0; k < 32; k++)
            for (int m = 0; m < 4; m++) acc[m] += xs[ty + 8 * m][k] * cs[k][r];
        __syncthreads();
    }
    for (int m = 0; m < 4; m++) {
        int i = i0 + ty + 8 * m;
        if (i < ni) atomicAdd(&out[i * 32 + r], acc[m] * b[j * 32 + r]);
    }
}

// Divergent loops

// Extends each seed to the right without gaps until its score falls xdrop below the best so far.
extern "C" __global__ void xdrop_extend_seeds(const char *query, const char *subject,
                                              const int *query_at, const int *subject_at,
                                              int2 *results, int seeds, int query_length,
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

static __device__ float autocall_uniform(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return ((*state >> 40) + 0.5f) / 16777216.0f;
}

// Simulates an autocallable note until it is called or matures, with polar-method normals.
extern "C" __global__ void autocall_payoffs(float *payoffs, int paths, int dates, float vol,
                                            float rate, float coupon) {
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
