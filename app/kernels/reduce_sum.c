#include "kverify.h"

void reduce_sum(const T_x *x, T_out *out, int64_t rows, int64_t length, int64_t stride) {
  for (int64_t row = 0; row < rows; row++) {
    NUMBER total = 0;
    for (int64_t i = 0; i < length; i++) total += KV_LOAD(x[(row / stride * length + i) * stride + row % stride]);
    KV_STORE(out[row], total);
  }
}
