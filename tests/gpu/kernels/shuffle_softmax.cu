// One warp for each row.
__global__ void softmax(const T *x, T *out, int width) {
  x += (size_t)blockIdx.x * width, out += (size_t)blockIdx.x * width;
  float peak = -INFINITY, total = 0;
  for (int i = threadIdx.x; i < width; i += 32) peak = fmaxf(peak, float(x[i]));
  for (int step = 16; step; step /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, step));
  for (int i = threadIdx.x; i < width; i += 32) total += __expf(float(x[i]) - peak);
  for (int step = FAULT ? 8 : 16; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  for (int i = threadIdx.x; i < width; i += 32) out[i] = T(__expf(float(x[i]) - peak) / total);
}
