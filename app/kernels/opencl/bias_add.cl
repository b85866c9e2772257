#include "kverify.h"

/* x is [..., channels, plane / lanes, lanes], and bias is [channels, lanes]. */
__kernel void bias_add(__global const T_x *x, __global const T_bias *bias, __global T_out *out,
    long size, long channels, long plane, long lanes) {
  const long i = get_global_id(0);
  if (i >= size) return;
  const long own = i / plane % channels * lanes + i % lanes;
  KV_STORE(T_out, out, i, (NUMBER)KV_LOAD(T_x, x, i) + (NUMBER)KV_LOAD(T_bias, bias, own));
}
