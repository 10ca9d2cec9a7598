// Kernels whose cycles were predicted before they were measured. Both are in unseen.json.
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>

constexpr unsigned kAllLanes = 0xffffffffu;

// Copies

// Draws 32x32 sprites from an atlas into the cells of a tile map, skipping the key colour.
extern "C" __global__ void blit_keyed_sprites(const uint32_t* atlas, const uint16_t* tile_map,
                                              uint32_t* frame, int frame_width, uint32_t key) {
    const uint32_t* sprite = atlas + tile_map[blockIdx.y * gridDim.x + blockIdx.x] * 1024;
    int x = blockIdx.x * 32 + threadIdx.x;
    for (int row = threadIdx.y; row < 32; row += blockDim.y) {
        uint32_t texel = sprite[row * 32 + threadIdx.x];
        if (texel != key) frame[(blockIdx.y * 32 + row) * frame_width + x] = texel;
    }
}

// Packs the six boundary faces of each cubic patch into a buffer for the ghost exchange.
extern "C" __global__ void pack_patch_faces(const double* __restrict__ patches,
                                            double* __restrict__ buffer, int side) {
    size_t area = (size_t)side * side;
    const double* patch = patches + blockIdx.x * area * side;
    double* out = buffer + ((size_t)blockIdx.x * 6 + blockIdx.y) * area;
    int axis = blockIdx.y >> 1;
    int layer = (blockIdx.y & 1) ? side - 1 : 0;
    for (int i = threadIdx.x; i < side * side; i += blockDim.x) {
        int u = i % side, v = i / side;
        int x = axis == 0 ? layer : u;
        int y = axis == 0 ? u : (axis == 1 ? layer : v);
        int z = axis == 2 ? layer : v;
        out[i] = patch[z * area + y * side + x];
    }
}

// Gathers and scatters

// Beamforms an ultrasound image from the echoes of one plane wave, with Hann apodization.
extern "C" __global__ void delay_and_sum(const int16_t* __restrict__ echoes,
                                         float* __restrict__ image, int width, int depth,
                                         int channels, int samples, float pitch, float spacing) {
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
extern "C" __global__ void grid_visibilities(const int2* __restrict__ positions,
                                             const float2* __restrict__ values,
                                             const float* __restrict__ taper, float2* grid,
                                             int count, int side) {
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

// Stencils and convolutions

static __device__ float3 shallow_water_flux(float h, float along, float across) {
    float speed = along / h;
    return make_float3(along, along * speed + 4.905f * h * h, across * speed);
}

// One Lax-Friedrichs step of the shallow water equations over a flat bed.
extern "C" __global__ void shallow_water_step(const float* level, const float* hu, const float* hv,
                                              float* new_level, float* new_hu, float* new_hv,
                                              int nx, int ny, float depth, float half_ratio) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= nx - 1 || y >= ny - 1) return;
    int c = y * nx + x, w = c - 1, e = c + 1, s = c - nx, n = c + nx;
    float3 fw = shallow_water_flux(depth + level[w], hu[w], hv[w]);
    float3 fe = shallow_water_flux(depth + level[e], hu[e], hv[e]);
    float3 gs = shallow_water_flux(depth + level[s], hv[s], hu[s]);
    float3 gn = shallow_water_flux(depth + level[n], hv[n], hu[n]);
    float mean_level = 0.25f * (level[w] + level[e] + level[s] + level[n]);
    float mean_hu = 0.25f * (hu[w] + hu[e] + hu[s] + hu[n]);
    float mean_hv = 0.25f * (hv[w] + hv[e] + hv[s] + hv[n]);
    new_level[c] = mean_level - half_ratio * (fe.x - fw.x + gn.x - gs.x);
    new_hu[c] = mean_hu - half_ratio * (fe.y - fw.y + gn.z - gs.z);
    new_hv[c] = mean_hv - half_ratio * (fe.z - fw.z + gn.y - gs.y);
}

// One level of the CDF 9/7 wavelet transform, by lifting, along rows of 1024 samples.
extern "C" __global__ void wavelet_lift_rows(const float2* __restrict__ rows,
                                             float* __restrict__ bands) {
    __shared__ float even[512], odd[512];
    const float predict[2] = {-1.586134342f, 0.882911076f};
    const float update[2] = {-0.052980118f, 0.443506852f};
    int t = threadIdx.x;
    size_t row = blockIdx.x;
    float2 pair = rows[row * 512 + t];
    even[t] = pair.x;
#pragma unroll
    for (int step = 0; step < 2; ++step) {
        __syncthreads();
        pair.y += predict[step] * (pair.x + even[min(t + 1, 511)]);
        odd[t] = pair.y;
        __syncthreads();
        pair.x += update[step] * (pair.y + odd[max(t - 1, 0)]);
        even[t] = pair.x;
    }
    bands[row * 1024 + t] = pair.x * 1.149604398f;
    bands[row * 1024 + 512 + t] = pair.y * 0.869864452f;
}

// The eight-tap front end of a polyphase filter bank, over complex 8-bit samples.
extern "C" __global__ void polyphase_front_end(const char2* __restrict__ samples,
                                               const float* __restrict__ prototype,
                                               __half2* __restrict__ out, int branches,
                                               int spectra_per_block) {
    int branch = blockIdx.x * blockDim.x + threadIdx.x;
    if (branch >= branches) return;
    size_t first = (size_t)blockIdx.y * spectra_per_block * branches + branch;
    float taps[8];
    float2 window[8];
#pragma unroll
    for (int k = 0; k < 8; ++k) taps[k] = prototype[k * branches + branch];
#pragma unroll
    for (int k = 0; k < 7; ++k) {
        char2 s = samples[first + (size_t)k * branches];
        window[k + 1] = make_float2(s.x, s.y);
    }
    for (int n = 0; n < spectra_per_block; ++n) {
#pragma unroll
        for (int k = 0; k < 7; ++k) window[k] = window[k + 1];
        char2 s = samples[first + (size_t)(n + 7) * branches];
        window[7] = make_float2(s.x, s.y);
        float re = 0.0f, im = 0.0f;
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            re += taps[k] * window[k].x;
            im += taps[k] * window[k].y;
        }
        out[first + (size_t)n * branches] = __floats2half2_rn(re, im);
    }
}

// Scans

// Unwraps the phase of each trace by counting the whole turns before every sample; 256 threads.
extern "C" __global__ void unwrap_phase(const float* wrapped, float* unwrapped, int length) {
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
        unsigned down = __ballot_sync(kAllLanes, jump > 3.14159265f);
        unsigned up = __ballot_sync(kAllLanes, jump < -3.14159265f);
        unsigned so_far = kAllLanes >> (31 - lane);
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
extern "C" __global__ void orient_hair_strands(const float4* __restrict__ local,
                                               float4* __restrict__ world, unsigned segments) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 q = i < segments ? local[i] : make_float4(0.0f, 0.0f, 0.0f, 1.0f);
#pragma unroll
    for (unsigned reach = 1; reach < 16; reach *= 2) {
        float4 parent;
        parent.x = __shfl_up_sync(kAllLanes, q.x, reach, 16);
        parent.y = __shfl_up_sync(kAllLanes, q.y, reach, 16);
        parent.z = __shfl_up_sync(kAllLanes, q.z, reach, 16);
        parent.w = __shfl_up_sync(kAllLanes, q.w, reach, 16);
        if (threadIdx.x % 16 >= reach) q = quaternion_product(parent, q);
    }
    float scale = rsqrtf(q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w + 1e-12f);
    if (i < segments) world[i] = make_float4(q.x * scale, q.y * scale, q.z * scale, q.w * scale);
}

// The three running sums of a CIC filter on interleaved channels, keeping every rate-th value.
extern "C" __global__ void cic_integrators(const int16_t* in, long long* out, int channels,
                                           int outputs, int rate) {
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

// Histograms

// Bins the distances between two sets of 128 atoms in a periodic box; 128x8 threads.
extern "C" __global__ void radial_distribution(const float4* __restrict__ atoms,
                                               unsigned long long* shells, float box) {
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
extern "C" __global__ void waveform_monitor(const uchar4* __restrict__ picture, int* scope,
                                            int width, int height, int band) {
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

// Row and column reductions

// Projects each row of a latitude-longitude light probe on nine spherical harmonics; 128 threads.
extern "C" __global__ void project_light_probe(const __half* __restrict__ radiance,
                                               float* __restrict__ coefficients, int width,
                                               int height) {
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
        for (int d = 16; d > 0; d >>= 1) sums[k] += __shfl_down_sync(kAllLanes, sums[k], d);
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32][k] = sums[k];
    }
    __syncthreads();
    if (threadIdx.x < 9) {
        int k = threadIdx.x;
        coefficients[row * 9 + k] = partial[0][k] + partial[1][k] + partial[2][k] + partial[3][k];
    }
}

// The squared coherence of two spectrograms in each frequency bin; blocks of 16x16 threads.
extern "C" __global__ void welch_coherence(const float2* a, const float2* b, float* coherence,
                                           int bins, int frames) {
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
extern "C" __global__ void rigid_body_loads(const double3* __restrict__ arms,
                                            const double3* __restrict__ forces,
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
        for (int k = 0; k < 6; ++k) load[k] += __shfl_xor_sync(kAllLanes, load[k], mask);
    }
    if (threadIdx.x == 0) {
        for (int k = 0; k < 6; ++k) loads[body * 6 + k] = load[k];
    }
}

// Tiled matrix products

// Transforms the 8x8 blocks of a picture as C X C' and quantizes them; blocks of 32x8 threads.
extern "C" __global__ void dct_and_quantize(const uint8_t* picture, const float* basis,
                                            const float* inverse_steps, int16_t* out, int width) {
    __shared__ float c[8][9], pixels[8][32], columns[8][33];
    int tx = threadIdx.x, ty = threadIdx.y;
    int at = (blockIdx.y * 8 + ty) * width + blockIdx.x * 32 + tx;
    if (tx < 8) c[ty][tx] = basis[ty * 8 + tx];
    pixels[ty][tx] = picture[at] - 128.0f;
    __syncthreads();
    float sum = 0.0f;
    for (int k = 0; k < 8; ++k) sum += c[ty][k] * pixels[k][tx];
    columns[ty][tx] = sum;
    __syncthreads();
    int u = tx & 7;
    sum = 0.0f;
    for (int k = 0; k < 8; ++k) sum += columns[ty][tx - u + k] * c[u][k];
    int block = blockIdx.y * (width / 8) + blockIdx.x * 4 + tx / 8;
    out[block * 64 + ty * 8 + u] = (int16_t)__float2int_rn(sum * inverse_steps[ty * 8 + u]);
}

// Applies a 10x10 derivative matrix along the three axes of each spectral element; 10x10 threads.
extern "C" __global__ void spectral_element_gradient(const double* __restrict__ field,
                                                     const double* __restrict__ derivative,
                                                     double* __restrict__ ur,
                                                     double* __restrict__ us,
                                                     double* __restrict__ ut) {
    constexpr int N = 10;
    __shared__ double d[N][N], slice[N][N];
    int i = threadIdx.x, j = threadIdx.y;
    size_t base = (size_t)blockIdx.x * N * N * N + j * N + i;
    d[j][i] = derivative[j * N + i];
    double pencil[N];
#pragma unroll
    for (int k = 0; k < N; ++k) pencil[k] = field[base + k * N * N];
#pragma unroll
    for (int k = 0; k < N; ++k) {
        slice[j][i] = pencil[k];
        __syncthreads();
        double r = 0.0, s = 0.0, t = 0.0;
#pragma unroll
        for (int m = 0; m < N; ++m) {
            r += d[i][m] * slice[j][m];
            s += d[j][m] * slice[m][i];
            t += d[k][m] * pencil[m];
        }
        ur[base + k * N * N] = r;
        us[base + k * N * N] = s;
        ut[base + k * N * N] = t;
        __syncthreads();
    }
}

// Divergent loops

// Rasterizes small triangles into a visibility buffer, a thread to each; corners in 1/4 pixels.
extern "C" __global__ void rasterize_microtriangles(const ushort2* __restrict__ origins,
                                                    const uchar2* __restrict__ corners,
                                                    const uint8_t* __restrict__ nearness,
                                                    unsigned* visible, int count, int width) {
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
extern "C" __global__ void gillespie_outbreaks(const uint32_t* seeds, int* cases, float* durations,
                                               int trials, int population, float contact,
                                               float recovery, float horizon) {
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
