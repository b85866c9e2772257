#include "kverify.h"

#define HIGHEST(type) _Generic((type)0, int8_t: INT8_MAX, int16_t: INT16_MAX, int32_t: INT32_MAX, default: 0)

void inv_grad(const T_y *y, const T_dy *dy, T_out *out, int64_t size) {
  const NUMBER highest = HIGHEST(T_out);
  for (int64_t i = 0; i < size; i++) {
    const NUMBER inverse = KV_LOAD(y[i]);
    NUMBER slope = -inverse * inverse * (NUMBER)KV_LOAD(dy[i]);
    if (highest) slope = slope > highest ? highest : slope < -highest - 1 ? -highest - 1 : slope;
    KV_STORE(out[i], slope);
  }
}
