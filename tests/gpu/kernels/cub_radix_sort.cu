#include <cub/block/block_radix_sort.cuh>

// A block for each row of 256.
__global__ void sort(const int *x, int *values, int64_t *indices) {
  using Sort = cub::BlockRadixSort<int, 64, 4, int>;
  __shared__ typename Sort::TempStorage room;
  const int first = blockIdx.x * 256 + threadIdx.x * 4;
  int keys[4], places[4];
  for (int i = 0; i < 4; i++) keys[i] = x[first + i], places[i] = threadIdx.x * 4 + i;
  Sort(room).Sort(keys, places, 0, 32 - FAULT);
  for (int i = 0; i < 4; i++) values[first + i] = keys[i], indices[first + i] = places[i];
}
