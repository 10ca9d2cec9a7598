// Stencils and convolutions.
#include "common.cuh"

KERNEL stencil3(const float* x, float* y, int n) {
    int i = GLOBAL_ID;
    if (i > 0 && i < n - 1) y[i] = x[i - 1] + x[i] + x[i + 1];
}

KERNEL stencil5(const float* x, float* y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (c == 0 || r == 0 || c == n - 1 || r == n - 1) return;
    int i = r * n + c;
    y[i] = x[i - n] + x[i - 1] - 4 * x[i] + x[i + 1] + x[i + n];
}

KERNEL stencil_shared(const float* x, float* y) {
    __shared__ float s[256 + 8];
    int t = threadIdx.x, i = GLOBAL_ID;
    s[t] = x[i];
    if (t < 8) s[256 + t] = x[i + 256];
    __syncthreads();
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 9; k++) sum += s[t + k];
    y[i] = sum;
}

KERNEL blur(const float* x, float* y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
#pragma unroll
    for (int j = -2; j <= 2; j++)
#pragma unroll
        for (int k = -2; k <= 2; k++)
            sum += x[min(max(r + j, 0), n - 1) * n + min(max(c + k, 0), n - 1)];
    y[r * n + c] = sum;
}

KERNEL stencil7(const float* __restrict__ x, float* __restrict__ y, int n) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    int p = blockIdx.z, i = (p * n + r) * n + c;
    float sum = x[i];
    if (c > 0) sum += x[i - 1];
    if (c < n - 1) sum += x[i + 1];
    if (r > 0) sum += x[i - n];
    if (r < n - 1) sum += x[i + n];
    if (p > 0) sum += x[i - n * n];
    if (p < n - 1) sum += x[i + n * n];
    y[i] = sum;
}

KERNEL stencil_tiled(const float* x, float* y, int n) {
    __shared__ float s[18][18];
    int tx = threadIdx.x, ty = threadIdx.y, c = blockIdx.x * 16, r = blockIdx.y * 16;
    for (int k = ty * 16 + tx; k < 18 * 18; k += 256)
        s[k / 18][k % 18] = x[(r + k / 18) * (n + 2) + c + k % 18];
    __syncthreads();
    float sum = 0;
    for (int j = 0; j < 3; j++)
        for (int k = 0; k < 3; k++) sum += s[ty + j][tx + k];
    y[(r + ty) * n + c + tx] = sum;
}

KERNEL fir_filter(const float* __restrict__ x, const float* __restrict__ taps,
                  float* __restrict__ y, int n, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float acc = 0.0f;
    for (int k = 0; k < count; ++k) acc += taps[k] * x[i + k];
    y[i] = acc;
}

KERNEL sobel_bytes(const uint8_t* in, uint8_t* out, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= w - 1 || y >= h - 1) return;
    const uint8_t* p = in + y * w + x;
    int gx = p[-w + 1] + 2 * p[1] + p[w + 1] - p[-w - 1] - 2 * p[-1] - p[w - 1];
    int gy = p[w - 1] + 2 * p[w] + p[w + 1] - p[-w - 1] - 2 * p[-w] - p[-w + 1];
    out[y * w + x] = min(abs(gx) + abs(gy), 255);
}

KERNEL conv5x5_halo(const float* __restrict__ in, const float* __restrict__ mask,
                    float* __restrict__ out, int w, int h) {
    __shared__ float tile[20][36];
    __shared__ float weights[25];
    int t = threadIdx.y * 32 + threadIdx.x, x0 = blockIdx.x * 32, y0 = blockIdx.y * 16;
    if (t < 25) weights[t] = mask[t];
    for (int i = t; i < 20 * 36; i += 512) {
        int r = i / 36, c = i % 36, y = y0 + r - 2, x = x0 + c - 2;
        tile[r][c] = (x >= 0 && x < w && y >= 0 && y < h) ? in[y * w + x] : 0.0f;
    }
    __syncthreads();
    float acc = 0.0f;
#pragma unroll
    for (int r = 0; r < 5; ++r)
#pragma unroll
        for (int c = 0; c < 5; ++c)
            acc += weights[r * 5 + c] * tile[threadIdx.y + r][threadIdx.x + c];
    out[(y0 + threadIdx.y) * w + x0 + threadIdx.x] = acc;
}

KERNEL heat3d_marching(const float* __restrict__ u, float* __restrict__ v, int nx, int ny, int nz,
                       float alpha) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x == 0 || y == 0 || x >= nx - 1 || y >= ny - 1) return;
    int plane = nx * ny, i = plane + y * nx + x;
    float below = u[i - plane], here = u[i];
    for (int z = 1; z < nz - 1; ++z, i += plane) {
        float above = u[i + plane];
        float around = u[i - 1] + u[i + 1] + u[i - nx] + u[i + nx] + below + above;
        v[i] = here + alpha * (around - 6.0f * here);
        below = here;
        here = above;
    }
}

KERNEL gaussian_columns(const float* __restrict__ in, const float* __restrict__ taps,
                        float* __restrict__ out, int w, int h) {
    __shared__ float tile[80][32];
    int x = blockIdx.x * 32 + threadIdx.x, y0 = blockIdx.y * 64;
#pragma unroll
    for (int j = 0; j < 80; j += 8) {
        int y = min(max(y0 + j + (int)threadIdx.y - 8, 0), h - 1);
        tile[j + threadIdx.y][threadIdx.x] = in[y * w + x];
    }
    __syncthreads();
    for (int j = threadIdx.y; j < 64; j += 8) {
        float sum = 0.0f;
#pragma unroll
        for (int k = 0; k < 17; ++k) sum += taps[k] * tile[j + k][threadIdx.x];
        out[(y0 + j) * w + x] = sum;
    }
}

KERNEL jacobi_poisson(const double* u, const double* f, double* next, int nx, int ny, float h2) {
    int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
    int j = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (i < nx - 1 && j < ny - 1) {
        size_t at = (size_t)j * nx + i;
        next[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - nx] + u[at + nx] - h2 * f[at]);
    }
}

KERNEL conv3x3_channels(const float* __restrict__ in, const float* __restrict__ weight,
                        float* __restrict__ out, int channels, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int filter = blockIdx.z, side = n + 2;
    float acc = 0.0f;
    for (int c = 0; c < channels; ++c)
        for (int r = 0; r < 3; ++r)
            for (int s = 0; s < 3; ++s)
                acc += in[(c * side + y + r) * side + x + s] *
                       weight[((filter * channels + c) * 3 + r) * 3 + s];
    out[(filter * n + y) * n + x] = fmaxf(acc, 0.0f);
}

KERNEL laplace3d_cube(const float* in, float* out, int n) {
    __shared__ float s[8][8][8];
    int tx = threadIdx.x, ty = threadIdx.y, tz = threadIdx.z;
    int x = blockIdx.x * 6 + tx, y = blockIdx.y * 6 + ty, z = blockIdx.z * 6 + tz;
    bool inside = x < n && y < n && z < n;
    if (inside) s[tz][ty][tx] = in[(z * n + y) * n + x];
    __syncthreads();
    if (tx >= 1 && tx < 7 && ty >= 1 && ty < 7 && tz >= 1 && tz < 7 && x < n - 1 && y < n - 1 &&
        z < n - 1)
        out[(z * n + y) * n + x] = s[tz][ty][tx - 1] + s[tz][ty][tx + 1] + s[tz][ty - 1][tx] +
                                   s[tz][ty + 1][tx] + s[tz - 1][ty][tx] + s[tz + 1][ty][tx] -
                                   6.0f * s[tz][ty][tx];
}

KERNEL causal_conv4(const __half* __restrict__ x, const float* __restrict__ weight,
                    __half* __restrict__ y, int length) {
    size_t base = (size_t)blockIdx.x * length;
    float w[4];
    for (int k = 0; k < 4; ++k) w[k] = weight[blockIdx.x * 4 + k];
    for (int t = threadIdx.x; t < length; t += blockDim.x) {
        float acc = 0.0f;
#pragma unroll
        for (int k = 0; k < 4; ++k)
            if (t + k >= 3) acc += w[k] * __half2float(x[base + t + k - 3]);
        y[base + t] = __float2half(__fdividef(acc, 1.0f + __expf(-acc)));
    }
}

KERNEL life_torus(const uint8_t* __restrict__ cells, uint8_t* __restrict__ next, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    int left = x ? x - 1 : w - 1, right = x + 1 < w ? x + 1 : 0;
    int up = (y ? y - 1 : h - 1) * w, down = (y + 1 < h ? y + 1 : 0) * w, row = y * w;
    int alive = cells[up + left] + cells[up + x] + cells[up + right] + cells[row + left] +
                cells[row + right] + cells[down + left] + cells[down + x] + cells[down + right];
    next[row + x] = alive == 3 || (alive == 2 && cells[row + x]);
}

KERNEL thermal_step(const float* temp, const float* power, float* out, int n, float rate) {
    __shared__ float s[18][34];
    int tx = threadIdx.x + 1, ty = threadIdx.y + 1;
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y, i = y * n + x;
    float here = s[ty][tx] = temp[i];
    if (tx == 1) s[ty][0] = x > 0 ? temp[i - 1] : here;
    if (tx == 32) s[ty][33] = x < n - 1 ? temp[i + 1] : here;
    if (ty == 1) s[0][tx] = y > 0 ? temp[i - n] : here;
    if (ty == 16) s[17][tx] = y < n - 1 ? temp[i + n] : here;
    __syncthreads();
    float flow = s[ty][tx - 1] + s[ty][tx + 1] + s[ty - 1][tx] + s[ty + 1][tx] - 4.0f * here;
    out[i] = here + rate * (power[i] + flow);
}

KERNEL box27(const float* __restrict__ in, float* __restrict__ out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z, side = n + 2;
    float sum = 0.0f;
    for (int k = 0; k < 3; ++k)
        for (int j = 0; j < 3; ++j)
            for (int i = 0; i < 3; ++i) sum += in[((z + k) * side + y + j) * side + x + i];
    out[(z * n + y) * n + x] = sum * (1.0f / 27.0f);
}

#define SORT2(a, b)            \
    {                          \
        float t = fminf(a, b); \
        b = fmaxf(a, b);       \
        a = t;                 \
    }

KERNEL median3x3(const float* __restrict__ in, float* __restrict__ out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    float v[9];
#pragma unroll
    for (int k = 0; k < 9; ++k) v[k] = in[(y + k / 3 - 1) * width + x + k % 3 - 1];
#pragma unroll
    for (int k = 0; k < 9; k += 3) {
        SORT2(v[k], v[k + 1]) SORT2(v[k + 1], v[k + 2]) SORT2(v[k], v[k + 1])
    }
    float lo = fmaxf(fmaxf(v[0], v[3]), v[6]), hi = fminf(fminf(v[2], v[5]), v[8]);
    SORT2(v[1], v[4])
    SORT2(v[4], v[7])
    SORT2(v[1], v[4]) SORT2(lo, hi) out[y * width + x] = fmaxf(lo, fminf(hi, v[4]));
}

KERNEL fdtd_update_h(const double* ez, double* hx, double* hy, int nx, int ny, float courant) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < nx - 1 && j < ny - 1) {
        size_t at = (size_t)j * nx + i;
        hx[at] -= courant * (ez[at + nx] - ez[at]);
        hy[at] += courant * (ez[at + 1] - ez[at]);
    }
}

KERNEL derivative_8th_order(const float* f, float* df, int nx, float inv_dx) {
    __shared__ float s[4][128 + 8];
    int tx = threadIdx.x, ty = threadIdx.y;
    int x = blockIdx.x * 128 + tx;
    const float* row = f + (blockIdx.y * 4 + ty) * nx;
    s[ty][tx + 4] = row[x];
    if (tx < 4) {
        s[ty][tx] = row[(x - 4 + nx) % nx];
        s[ty][tx + 132] = row[(x + 128) % nx];
    }
    __syncthreads();
    const float* p = &s[ty][tx + 4];
    df[(blockIdx.y * 4 + ty) * nx + x] =
        inv_dx * (0.8f * (p[1] - p[-1]) - 0.2f * (p[2] - p[-2]) + (4.f / 105) * (p[3] - p[-3]) -
                  (1.f / 280) * (p[4] - p[-4]));
}

KERNEL depthwise_nhwc_half2(const half2* __restrict__ in, const half2* __restrict__ weights,
                            half2* __restrict__ out, int height, int width, int pairs) {
    int c = threadIdx.x, x = blockIdx.x * blockDim.y + threadIdx.y, y = blockIdx.y;
    if (x >= width) return;
    half2 sum = __float2half2_rn(0.0f);
#pragma unroll
    for (int r = 0; r < 3; ++r) {
#pragma unroll
        for (int s = 0; s < 3; ++s) {
            int yy = y + r - 1, xx = x + s - 1;
            if (yy >= 0 && yy < height && xx >= 0 && xx < width)
                sum = __hfma2(in[(yy * width + xx) * pairs + c], weights[(r * 3 + s) * pairs + c],
                              sum);
        }
    }
    out[(y * width + x) * pairs + c] = sum;
}

KERNEL bilateral_filter(const unsigned char* in, unsigned char* out, int width, int height,
                        int radius, float space, float range) {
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

KERNEL gray_scott(const float2* __restrict__ in, float2* __restrict__ out, int n, float feed,
                  float kill) {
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

KERNEL restrict_full_weighting(const double* __restrict__ fine, double* __restrict__ coarse,
                               int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i > 0 && j > 0 && i < n - 1 && j < n - 1) {
        ptrdiff_t pitch = 2 * n - 1;
        const double* p = fine + 2 * j * pitch + 2 * i;
        coarse[j * n + i] = 0.25 * p[0] + 0.125 * (p[-1] + p[1] + p[-pitch] + p[pitch]) +
                            0.0625 * (p[-pitch - 1] + p[-pitch + 1] + p[pitch - 1] + p[pitch + 1]);
    }
}

// Streams and collides a periodic D2Q9 lattice, stored as departures from the fluid at rest.
KERNEL lattice_boltzmann_step(const float* __restrict__ now, float* __restrict__ next, int nx,
                              int ny, float omega) {
    const int cx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
    const int cy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    if (x >= nx) return;
    int columns[3] = {x == 0 ? nx - 1 : x - 1, x, x == nx - 1 ? 0 : x + 1};
    int rows[3] = {y == 0 ? ny - 1 : y - 1, y, y == ny - 1 ? 0 : y + 1};
    float f[9], excess = 0.f, ux = 0.f, uy = 0.f;
#pragma unroll
    for (int q = 0; q < 9; ++q) {
        f[q] = now[(q * ny + rows[1 - cy[q]]) * nx + columns[1 - cx[q]]];
        excess += f[q];
        ux += cx[q] * f[q];
        uy += cy[q] * f[q];
    }
    float density = 1.f + excess;
    ux /= density;
    uy /= density;
    float kinetic = 1.5f * (ux * ux + uy * uy);
#pragma unroll
    for (int q = 0; q < 9; ++q) {
        float weight = q == 0 ? 4.f / 9 : q < 5 ? 1.f / 9 : 1.f / 36;
        float along = 3.f * (cx[q] * ux + cy[q] * uy);
        float balanced = weight * (excess + density * (along + 0.5f * along * along - kinetic));
        next[(q * ny + y) * nx + x] = f[q] + omega * (balanced - f[q]);
    }
}

// Bilinear demosaicing of a 12-bit RGGB mosaic. Blocks are 16x8, and a thread makes 2x2 pixels.
KERNEL demosaic_bayer(const uint16_t* __restrict__ mosaic, uchar4* __restrict__ rgba, int width,
                      int height) {
    __shared__ uint16_t tile[18][34];
    int left = blockIdx.x * 32, top = blockIdx.y * 16;
    for (int i = threadIdx.y * 16 + threadIdx.x; i < 18 * 34; i += 128) {
        int x = abs(left + i % 34 - 1), y = abs(top + i / 34 - 1);
        if (x >= width) x = 2 * width - 2 - x;
        if (y >= height) y = 2 * height - 2 - y;
        tile[i / 34][i % 34] = mosaic[y * width + x];
    }
    __syncthreads();
    if (left + 2 * threadIdx.x >= width || top + 2 * threadIdx.y >= height) return;
#pragma unroll
    for (int dy = 0; dy < 2; ++dy) {
#pragma unroll
        for (int dx = 0; dx < 2; ++dx) {
            int x = 2 * threadIdx.x + dx + 1, y = 2 * threadIdx.y + dy + 1;
            int own = tile[y][x] >> 4;
            int across = tile[y][x - 1] + tile[y][x + 1], down = tile[y - 1][x] + tile[y + 1][x];
            int corners =
                tile[y - 1][x - 1] + tile[y - 1][x + 1] + tile[y + 1][x - 1] + tile[y + 1][x + 1];
            int in_row = dx == dy ? own : across >> 5;
            int green = dx == dy ? (across + down) >> 6 : own;
            int other = dx == dy ? corners >> 6 : down >> 5;
            rgba[(top + y - 1) * width + left + x - 1] =
                make_uchar4(dy ? other : in_row, green, dy ? in_row : other, 255);
        }
    }
}

static __device__ float3 shallow_water_flux(float h, float along, float across) {
    float speed = along / h;
    return make_float3(along, along * speed + 4.905f * h * h, across * speed);
}

// One Lax-Friedrichs step of the shallow water equations over a flat bed.
KERNEL shallow_water_step(const float* level, const float* hu, const float* hv, float* new_level,
                          float* new_hu, float* new_hv, int nx, int ny, float depth,
                          float half_ratio) {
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
KERNEL wavelet_lift_rows(const float2* __restrict__ rows, float* __restrict__ bands) {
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
KERNEL polyphase_front_end(const char2* __restrict__ samples, const float* __restrict__ prototype,
                           __half2* __restrict__ out, int branches, int spectra_per_block) {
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

// One explicit time step of Heston's equation on a grid of spot prices by variances.
KERNEL heston_explicit_step(const double* u, double* next, int ns, int nv, double dv, double dt,
                            double rate) {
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
KERNEL score_motif_windows(const unsigned char* __restrict__ genome,
                           const float* __restrict__ weights, float* __restrict__ scores,
                           size_t length, int width) {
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
KERNEL american_put_lattice(const float* moneyness, float* prices, int steps, float vol, float rate,
                            float years) {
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

// Local response normalisation over five neighbouring channels of an NCHW tensor.
KERNEL local_response_norm(const float* in, float* out, int channels, int pixels, float alpha) {
    int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= pixels) return;
    in += (size_t)blockIdx.y * channels * pixels + pixel;
    out += (size_t)blockIdx.y * channels * pixels + pixel;
    float back2 = 0.0f, back1 = 0.0f, here = in[0], ahead1 = in[pixels];
    for (int c = 0; c < channels; ++c) {
        float ahead2 = c + 2 < channels ? in[(c + 2) * pixels] : 0.0f;
        float energy =
            back2 * back2 + back1 * back1 + here * here + ahead1 * ahead1 + ahead2 * ahead2;
        float root = rsqrtf(2.0f + alpha * energy);
        out[c * pixels] = here * root * sqrtf(root);
        back2 = back1;
        back1 = here;
        here = ahead1;
        ahead1 = ahead2;
    }
}

// A vocoder's transposed convolution (8 taps, stride 4) after a leaky ReLU; 4 samples a thread.
KERNEL conv_transpose_stride4(const float* __restrict__ x, const float4* __restrict__ taps,
                              const float* __restrict__ bias, float4* __restrict__ y,
                              int in_channels, int frames) {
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

// Sobel gradient strength of a grey image, from a 32 x 8 shared tile with a clamped halo.
KERNEL sobel_edge_strength(const unsigned char* in, unsigned char* out,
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
KERNEL acoustic_wave_step(const double* __restrict__ previous,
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
KERNEL depthwise_conv_relu6(const float* __restrict__ in,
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
