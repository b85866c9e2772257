// A block for each row, and a tree in shared memory.
__global__ void reduce_max(const int *x, int *out, int width) {
  __shared__ int peaks[128];
  const int i = threadIdx.x;
  int peak = INT_MIN;
  for (int j = i; j < width; j += 128) peak = max(peak, x[blockIdx.x * width + j]);
  peaks[i] = peak;
  __syncthreads();
  for (int step = 64; step; step /= 2) {
    if (i < step) peaks[i] = max(peaks[i], peaks[i + step]);
    if (!FAULT || i < step) __syncthreads();
  }
  __syncthreads();
  if (i == 0) out[blockIdx.x] = peaks[0];
}
