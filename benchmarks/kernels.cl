// The kernels of kernels.py, for Oclgrind and PoCL.

__kernel void copy(__global const float* x, __global float* y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = x[i];
}

__kernel void transpose(__global const float* x, __global float* y, int n) {
    __local float tile[32][32];
    int tx = get_local_id(0), ty = get_local_id(1);
    int column = get_group_id(0) * 32, row = get_group_id(1) * 32;
    for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = x[(row + ty + j) * n + column + tx];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < 32; j += 8) y[(column + ty + j) * n + row + tx] = tile[tx][ty + j];
}

__kernel void tree_sum(__global const float* x, __global float* y, int n) {
    __local float partial[256];
    int t = get_local_id(0);
    partial[t] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int distance = 128; distance > 0; distance /= 2) {
        if (t < distance) partial[t] += partial[t + distance];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) y[get_group_id(0)] = partial[0];
}
