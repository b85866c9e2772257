#include <cooperative_groups.h>

// Clears the output, waits for the whole grid, and then adds each row's elements into it.
__global__ void reduce_sum(const float *x, float *out, int rows, int width) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  for (int i = grid.thread_rank(); i < rows - FAULT; i += grid.size()) out[i] = 0;
  grid.sync();
  for (int i = grid.thread_rank(); i < rows * width; i += grid.size()) atomicAdd(out + i / width, x[i]);
}
