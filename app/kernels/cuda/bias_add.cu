#include <stdint.h>

/* x is [..., channels, plane / lanes, lanes], and bias is [channels, lanes]. */
__global__ void bias_add(const T_x *x, const T_bias *bias, T_out *out,
    int64_t size, int64_t channels, int64_t plane, int64_t lanes) {
  const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const int64_t own = i / plane % channels * lanes + i % lanes;
  out[i] = (T_out)((NUMBER)x[i] + (NUMBER)bias[own]);
}
