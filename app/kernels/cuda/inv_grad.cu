#include <stdint.h>

__global__ void inv_grad(const T_y *y, const T_dy *dy, T_out *out, int64_t size) {
  const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const NUMBER inverse = (NUMBER)y[i];
  NUMBER slope = -inverse * inverse * (NUMBER)dy[i];
  if ((NUMBER)0.5f == 0) { /* integers saturate */
    const NUMBER highest = ~0UL >> (65 - 8 * sizeof(T_out));
    slope = slope > highest ? highest : slope < -highest - 1 ? -highest - 1 : slope;
  }
  out[i] = (T_out)(slope);
}
