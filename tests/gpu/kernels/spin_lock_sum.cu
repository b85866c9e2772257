// Blocks add their parts of one row's sum under a lock. The last one clears up for the next launch.
__device__ int lock, arrived;

__global__ void reduce_sum(const int *x, int *out, int size) {
  int total = 0;
  for (int i = blockIdx.x * 32 + threadIdx.x; i < size; i += gridDim.x * 32) total += x[i];
  total = __reduce_add_sync(~0u, total);
  if (threadIdx.x) return;
  while (!FAULT && atomicCAS(&lock, 0, 1)) {}
  __threadfence();
  *out = arrived ? *out + total : total;
  arrived = (arrived + 1) % gridDim.x;
  __threadfence();
  if (!FAULT) atomicExch(&lock, 0);
}
