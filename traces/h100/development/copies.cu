// Copies.
#include "common.cuh"

KERNEL fill(float* y) { y[GLOBAL_ID] = 1.0f; }

KERNEL copy_bytes(const unsigned char* x, unsigned char* y) { y[GLOBAL_ID] = x[GLOBAL_ID]; }

KERNEL copy_vec2(const float2* x, float2* y) { y[GLOBAL_ID] = x[GLOBAL_ID]; }

KERNEL copy_shifted(const float* x, float* y, int from, int to) {
    y[GLOBAL_ID + to] = x[GLOBAL_ID + from];
}

KERNEL copy_unrolled(const float* __restrict__ x, float* __restrict__ y) {
    int i = blockIdx.x * blockDim.x * 8 + threadIdx.x;
#pragma unroll
    for (int k = 0; k < 8; k++) y[i + k * blockDim.x] = x[i + k * blockDim.x];
}

KERNEL copy_chunks(const float* x, float* y) {
    int i = GLOBAL_ID * 8;
#pragma unroll
    for (int k = 0; k < 8; k++) y[i + k] = x[i + k];
}

KERNEL saxpy(const float* x, float* y, int n) {
    for (int i = GLOBAL_ID; i < n; i += gridDim.x * blockDim.x) y[i] += 2.0f * x[i];
}

KERNEL split_fields(const float* __restrict__ x, float* __restrict__ y, int n) {
    int i = GLOBAL_ID;
    for (int k = 0; k < 3; k++) y[k * n + i] = x[3 * i + k];
}

KERNEL transpose_by_reads(const float* x, float* y, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    y[row * n + col] = x[col * n + row];
}

KERNEL reverse(const float* x, float* y, int n) {
    int i = GLOBAL_ID;
    if (i < n) y[n - 1 - i] = x[i];
}

KERNEL copy_pitched(const short* x, short* y, int width, int pitch) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (c < width) y[r * width + c] = x[r * pitch + c];
}

KERNEL join_fields(const float* a, const float* b, float* y) {
    int i = GLOBAL_ID;
    y[2 * i] = a[i];
    y[2 * i + 1] = b[i];
}

KERNEL cast_to_half(const float2* __restrict__ in, __half2* __restrict__ out, int pairs) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pairs) return;
    out[i] = __float22half2_rn(in[i]);
}

KERNEL triad_double(double* a, const double* b, const double* c, float scalar, int n) {
    size_t stride = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride)
        a[i] = b[i] + scalar * c[i];
}

KERNEL nchw_to_nhwc(const float* __restrict__ in, float* __restrict__ out, int channels, int pixels,
                    int total) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < total) {
        int c = i % channels, p = i / channels % pixels, n = i / channels / pixels;
        out[i] = in[(n * channels + c) * pixels + p];
    }
}

KERNEL transpose_half64(const __half* __restrict__ in, __half* __restrict__ out, int rows,
                        int cols) {
    __shared__ __half tile[64][66];
    int x = blockIdx.x * 64 + threadIdx.x, y = blockIdx.y * 64 + threadIdx.y;
#pragma unroll
    for (int j = 0; j < 64; j += 8)
        if (x < cols && y + j < rows) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * cols + x];
    __syncthreads();
    x = blockIdx.y * 64 + threadIdx.x;
    y = blockIdx.x * 64 + threadIdx.y;
#pragma unroll
    for (int j = 0; j < 64; j += 8)
        if (x < rows && y + j < cols) out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
}

KERNEL memcpy_four_vectors(uint4* __restrict__ dst, const uint4* __restrict__ src, int n) {
    size_t base = (size_t)blockIdx.x * blockDim.x * 4 + threadIdx.x;
    uint4 held[4];
#pragma unroll
    for (int j = 0; j < 4; ++j)
        if (base + j * blockDim.x < n) held[j] = src[base + j * blockDim.x];
#pragma unroll
    for (int j = 0; j < 4; ++j)
        if (base + j * blockDim.x < n) dst[base + j * blockDim.x] = held[j];
}

KERNEL rgb_to_planes(const uint8_t* rgb, float* planes, int w, int h, float scale) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    for (int c = 0; c < 3; ++c) planes[(c * h + y) * w + x] = rgb[(y * w + x) * 3 + c] * scale;
}

KERNEL concat_rows(const float* __restrict__ a, const float* __restrict__ b,
                   float* __restrict__ out, int left, int right) {
    size_t row = blockIdx.x;
    for (int c = threadIdx.x; c < left + right; c += blockDim.x)
        out[row * (left + right) + c] = c < left ? a[row * left + c] : b[row * right + c - left];
}

KERNEL transpose_doubles(const double* in, double* out, int rows, int cols) {
    __shared__ double tile[16][17];
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (x < cols && y < rows) tile[threadIdx.y][threadIdx.x] = in[y * cols + x];
    __syncthreads();
    x = blockIdx.y * 16 + threadIdx.x;
    y = blockIdx.x * 16 + threadIdx.y;
    if (x < rows && y < cols) out[y * rows + x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL pad_reflect(const float* __restrict__ in, float* __restrict__ out, int n, int pad) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int side = n + 2 * pad;
    if (x >= side || y >= side) return;
    int sx = abs(x - pad), sy = abs(y - pad);
    if (sx >= n) sx = 2 * n - 2 - sx;
    if (sy >= n) sy = 2 * n - 2 - sy;
    out[y * side + x] = in[sy * n + sx];
}

KERNEL quantize_int8(const float4* __restrict__ in, char4* __restrict__ out, float scale, int n) {
    auto narrow = [=](float v) { return max(-127, min(127, __float2int_rn(v * scale))); };
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float4 v = in[i];
        out[i] = make_char4(narrow(v.x), narrow(v.y), narrow(v.z), narrow(v.w));
    }
}

KERNEL xyz_to_columns(const float* xyz, float* x, float* y, float* z) {
    __shared__ float staged[3 * 192];
    int t = threadIdx.x, base = blockIdx.x * 192;
#pragma unroll
    for (int j = 0; j < 3; ++j) staged[j * 192 + t] = xyz[3 * base + j * 192 + t];
    __syncthreads();
    x[base + t] = staged[3 * t];
    y[base + t] = staged[3 * t + 1];
    z[base + t] = staged[3 * t + 2];
}

KERNEL split_heads(const __half2* __restrict__ in, __half2* __restrict__ out, int tokens,
                   int heads) {
    int token = blockIdx.x, batch = blockIdx.y;
    for (int h = threadIdx.y; h < heads; h += blockDim.y)
        out[((size_t)(batch * heads + h) * tokens + token) * 32 + threadIdx.x] =
            in[((size_t)(batch * tokens + token) * heads + h) * 32 + threadIdx.x];
}

KERNEL byteswap_words(const uint2* __restrict__ in, uint2* __restrict__ out, int n) {
    size_t stride = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        uint2 v = in[i];
        out[i] = make_uint2(__byte_perm(v.y, 0, 0x0123), __byte_perm(v.x, 0, 0x0123));
    }
}

KERNEL upsample_nearest(const float* in, float* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float v = in[(blockIdx.z * height + y) * width + x];
    float* dst = out + ((blockIdx.z * height + y) * 2) * (2 * width) + 2 * x;
    dst[0] = v;
    dst[1] = v;
    dst[2 * width] = v;
    dst[2 * width + 1] = v;
}

KERNEL unpack_int4(const uint32_t* __restrict__ packed, const float* __restrict__ scales,
                   uint4* __restrict__ out, int words) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= words) return;
    uint32_t w = packed[i];
    float scale = scales[i / 16];
    uint4 result;
    half2* h = reinterpret_cast<half2*>(&result);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
        int lo = (w >> (8 * j)) & 15, hi = (w >> (8 * j + 4)) & 15;
        h[j] = __floats2half2_rn((lo - 8) * scale, (hi - 8) * scale);
    }
    out[i] = result;
}

KERNEL copy_lower_triangle(const double* a, int lda, double* b, int ldb, int n) {
    int row = blockIdx.x * 64 + threadIdx.x;
    int first = blockIdx.y * 32;
    if (row >= n || row < first) return;
    for (int col = first; col < first + 32 && col <= row; ++col)
        b[row + (size_t)col * ldb] = a[row + (size_t)col * lda];
}

KERNEL pcm_to_stereo_planes(const short2* __restrict__ frames, float* __restrict__ left,
                            float* __restrict__ right, int n) {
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

KERNEL pixel_shuffle(const half* in, half* out, int height, int width, int factor, int total) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += blockDim.x * gridDim.x) {
        int wide = width * factor, tall = height * factor;
        int x = i % wide, y = i / wide % tall, c = i / (wide * tall);
        int source = (c * factor + y % factor) * factor + x % factor;
        out[i] = in[(source * height + y / factor) * width + x / factor];
    }
}

KERNEL repeat_kv_heads(const int4* __restrict__ kv, int4* __restrict__ out, int per_head,
                       int repeats) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= per_head) return;
    int4 v = kv[(size_t)blockIdx.y * per_head + i];
    for (int r = 0; r < repeats; ++r) out[((size_t)blockIdx.y * repeats + r) * per_head + i] = v;
}

// Moves the averaged weights towards the live ones, and keeps a half-precision copy.
KERNEL update_ema_weights(const float4* __restrict__ live, float4* __restrict__ average,
                          half2* __restrict__ served, float rate, int quads) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
        float4 w = live[i], a = average[i];
        a.x += rate * (w.x - a.x);
        a.y += rate * (w.y - a.y);
        a.z += rate * (w.z - a.z);
        a.w += rate * (w.w - a.w);
        average[i] = a;
        served[2 * i] = __floats2half2_rn(a.x, a.y);
        served[2 * i + 1] = __floats2half2_rn(a.z, a.w);
    }
}

// A sensor's rows hold two 12-bit pixels in every three bytes.
KERNEL unpack_raw12(const uint8_t* __restrict__ raw, ushort2* __restrict__ pixels, int pairs,
                    int height, int pitch) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= pairs || y >= height) return;
    const uint8_t* p = raw + (size_t)y * pitch + 3 * x;
    unsigned low = p[2];
    pixels[(size_t)y * pairs + x] = make_ushort2(p[0] << 4 | (low & 15), p[1] << 4 | low >> 4);
}

// Draws 32x32 sprites from an atlas into the cells of a tile map, skipping the key colour.
KERNEL blit_keyed_sprites(const uint32_t* atlas, const uint16_t* tile_map, uint32_t* frame,
                          int frame_width, uint32_t key) {
    const uint32_t* sprite = atlas + tile_map[blockIdx.y * gridDim.x + blockIdx.x] * 1024;
    int x = blockIdx.x * 32 + threadIdx.x;
    for (int row = threadIdx.y; row < 32; row += blockDim.y) {
        uint32_t texel = sprite[row * 32 + threadIdx.x];
        if (texel != key) frame[(blockIdx.y * 32 + row) * frame_width + x] = texel;
    }
}

// Packs the six boundary faces of each cubic patch into a buffer for the ghost exchange.
KERNEL pack_patch_faces(const double* __restrict__ patches, double* __restrict__ buffer, int side) {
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

// Moves the band of a column-major matrix into LAPACK's band storage, with kl spare rows on top.
KERNEL dense_to_band(const double* a, double* ab, int n, int kl, int ku) {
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
KERNEL flip_minus_strand_reads(unsigned char* bases, unsigned char* quals, const int* is_minus,
                               int read_length) {
    long read = blockIdx.x;
    if (!is_minus[read]) return;
    unsigned char* b = bases + read * read_length;
    unsigned char* q = quals + read * read_length;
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

// Packs gradients of uneven sizes into an all-reduce bucket, divided by the number of ranks.
KERNEL pack_gradient_bucket(const float* grads, const int64_t* sizes, float* bucket,
                            int64_t capacity, float inv_ranks) {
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
KERNEL partition_shifted_windows(const __half2* __restrict__ map, __half2* __restrict__ windows,
                                 int side, int pairs, int window, int shift) {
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

// Copies a window out of a pitched surface, 16 bytes a thread; x and widths count vectors.
KERNEL crop_pitched_window(const uint4* __restrict__ src,
                           uint4* __restrict__ dst, int src_pitch, int left,
                           int top, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    dst[(size_t)y * width + x] = src[(size_t)(y + top) * src_pitch + left + x];
}

// Turns interleaved BGR bytes into three planes of RGB floats between 0 and 1.
KERNEL bgr_to_planes(const uint8_t* image, float* planes, int pixels) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pixels; i += blockDim.x * gridDim.x) {
        const uint8_t* pixel = image + 3 * i;
        uint8_t b = pixel[0], g = pixel[1], r = pixel[2];
        planes[i] = r * (1.0f / 255.0f);
        planes[pixels + i] = g * (1.0f / 255.0f);
        planes[2 * pixels + i] = b * (1.0f / 255.0f);
    }
}
