#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

__global__ void sort_and_scan(const int* x, int* ordered, int* sums) {
    using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    using Scan = cub::BlockScan<int, 128>;
    __shared__ union {
        Load::TempStorage load;
        Sort::TempStorage sort;
        Scan::TempStorage scan;
    } scratch;
    int items[4];
    Load(scratch.load).Load(x, items);
    __syncthreads();
    Sort(scratch.sort).Sort(items);
    cub::StoreDirectBlocked(threadIdx.x, ordered, items);
    __syncthreads();
    Scan(scratch.scan).InclusiveSum(items, items);
    cub::StoreDirectBlocked(threadIdx.x, sums, items);
}
