#include <cub/block/block_reduce.cuh>

__global__ void rms_norm(const T *x, const T *gamma, T *out, int width, float epsilon) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ typename Reduce::TempStorage room;
  __shared__ float factor;
  x += (size_t)blockIdx.x * width, out += (size_t)blockIdx.x * width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += 128) squares += float(x[i]) * float(x[i]);
  squares = Reduce(room).Sum(squares);
  if (threadIdx.x == 0) factor = rsqrtf(squares / width + (FAULT ? 0 : epsilon));
  __syncthreads();
  for (int i = threadIdx.x; i < width; i += 128) out[i] = T(float(x[i]) * factor * float(gamma[i]));
}
