#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

// A block for each row of at most 512. The three steps share their room.
__global__ void cumsum(const int *x, int *out, int width) {
  using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_TRANSPOSE>;
  using Scan = cub::BlockScan<int, 128>;
  using Store = cub::BlockStore<int, 128, 4, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Scan::TempStorage scan;
    typename Store::TempStorage store;
  } room;
  int items[4];
  Load(room.load).Load(x + blockIdx.x * width, items, width, 0);
  __syncthreads();
  Scan(room.scan).InclusiveSum(items, items);
  if (!FAULT) __syncthreads();
  Store(room.store).Store(out + blockIdx.x * width, items, width);
}
