// Each block publishes its part of one row's sum, and the last to finish adds them up.
__device__ float parts[16];
__device__ unsigned finished;

__global__ void reduce_sum(const float *x, float *out, int size) {
  float total = 0;
  for (int i = blockIdx.x * 32 + threadIdx.x; i < size; i += 16 * 32) total += x[i];
  for (int step = 16; step; step /= 2) total += __shfl_down_sync(~0u, total, step);
  if (threadIdx.x) return;
  parts[blockIdx.x] = total;
  __threadfence();
  if (FAULT ? blockIdx.x != 15 : atomicInc(&finished, 15) != 15) return;
  __threadfence();
  total = 0;
  for (int i = 0; i < 16; i++) total += __ldcg(parts + i);
  *out = total;
}
