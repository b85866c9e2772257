#include "kverify.h"

void reduce_max(const T_x *x, T_out *out, int64_t size, int64_t length, int64_t stride) {
  for (int64_t row = 0; row < size / length; row++) {
    const T_x *cells = x + row / stride * length * stride + row % stride;
    NUMBER best = KV_LOAD(cells[0]);
    for (int64_t i = 1; i < length; i++) {
      const NUMBER value = KV_LOAD(cells[i * stride]);
      if (value > best || value != value) best = value;
    }
    KV_STORE(out[row], best);
  }
}
