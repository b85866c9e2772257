#include <tgmath.h>
#include "kverify.h"

void apply_adagrad(const T_var *var, const T_accum *accum, const T_lr *lr, const T_grad *grad, T_var_out *var_out,
                   T_accum_out *accum_out, int64_t size, int update_slots) {
  const NUMBER rate = KV_LOAD(lr[0]);
  for (int64_t i = 0; i < size; i++) {
    const NUMBER slope = KV_LOAD(grad[i]), weight = KV_LOAD(var[i]);
    NUMBER history = KV_LOAD(accum[i]);
    if (update_slots) history += slope * slope;
    KV_STORE(var_out[i], weight - rate * slope / sqrt(history));
    KV_STORE(accum_out[i], history);
  }
}
