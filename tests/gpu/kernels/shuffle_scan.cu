// Each warp scans with shuffles, and the first then scans the warps' totals. A block for each row.
__device__ float warp_scan(float value) {
  for (int step = 1; step < 32; step *= 2) {
    const float before = __shfl_up_sync(~0u, value, step);
    if (threadIdx.x % 32 >= step) value += before;
  }
  return value;
}

__global__ void cumsum(const float *x, float *out, int width) {
  __shared__ float totals[8];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float carry = 0;
  for (int start = 0; start < width; start += 256) {
    const int i = start + threadIdx.x;
    const float own = warp_scan(i < width ? x[blockIdx.x * width + i] : 0);
    if (lane == 31) totals[warp] = own;
    __syncthreads();
    if (warp == 0) {
      const float total = warp_scan(lane < 8 ? totals[lane] : 0);
      if (lane < 8) totals[lane] = total;
    }
    __syncthreads();
    if (i < width) out[blockIdx.x * width + i] = carry + (warp ? totals[warp - 1] : 0) + own;
    carry += totals[7];
    if (!FAULT) __syncthreads();
  }
}
