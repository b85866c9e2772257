#include "kverify.h"

__kernel void inv_grad(__global const T_y *y, __global const T_dy *dy, __global T_out *out, long size) {
  const long i = get_global_id(0);
  if (i >= size) return;
  const NUMBER inverse = (NUMBER)KV_LOAD(T_y, y, i);
  NUMBER slope = -inverse * inverse * (NUMBER)KV_LOAD(T_dy, dy, i);
  if ((NUMBER)0.5f == 0) { /* integers saturate */
    const NUMBER highest = ~0UL >> (65 - 8 * sizeof(T_out));
    slope = slope > highest ? highest : slope < -highest - 1 ? -highest - 1 : slope;
  }
  KV_STORE(T_out, out, i, slope);
}
