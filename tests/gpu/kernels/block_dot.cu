// A block for each row: shuffles within each warp, then across the warps' totals.
__device__ __noinline__ double warp_sum(double value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

__global__ void dot(const double *x, const double *y, double *out, int width) {
  extern __shared__ double totals[];
  double total = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) total += x[blockIdx.x * width + i] * y[blockIdx.x * width + i];
  total = warp_sum(total);
  if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  total = warp_sum(threadIdx.x < blockDim.x / 32 + FAULT ? totals[threadIdx.x] : 0);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}
