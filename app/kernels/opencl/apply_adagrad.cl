#include "kverify.h"

__kernel void apply_adagrad(__global const T_var *var, __global const T_accum *accum, __global const T_lr *lr,
    __global const T_grad *grad, __global T_var_out *var_out, __global T_accum_out *accum_out,
    long size, int update_slots) {
  const long i = get_global_id(0);
  if (i >= size) return;
  const NUMBER slope = (NUMBER)KV_LOAD(T_grad, grad, i);
  NUMBER history = (NUMBER)KV_LOAD(T_accum, accum, i);
  if (update_slots) history += slope * slope;
  KV_STORE(T_var_out, var_out, i, (NUMBER)KV_LOAD(T_var, var, i) - (NUMBER)KV_LOAD(T_lr, lr, 0) * slope / sqrt(history));
  KV_STORE(T_accum_out, accum_out, i, history);
}
