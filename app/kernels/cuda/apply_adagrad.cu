#include <stdint.h>

__global__ void apply_adagrad(const T_var *var, const T_accum *accum, const T_lr *lr,
    const T_grad *grad, T_var_out *var_out, T_accum_out *accum_out,
    int64_t size, int update_slots) {
  const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const NUMBER slope = (NUMBER)grad[i];
  NUMBER history = (NUMBER)accum[i];
  if (update_slots) history += slope * slope;
  var_out[i] = (T_var_out)((NUMBER)var[i] - (NUMBER)lr[0] * slope / sqrt(history));
  accum_out[i] = (T_accum_out)(history);
}
