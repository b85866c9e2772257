#include <tgmath.h>
#include "kverify.h"

void softmax(const T_x *x, T_out *out, int64_t size, int64_t length, int64_t stride) {
  for (int64_t row = 0; row < size / length; row++) {
    const int64_t start = row / stride * length * stride + row % stride, stop = start + length * stride;
    NUMBER peak = -INFINITY, total = 0;
    for (int64_t i = start; i < stop; i += stride)
      if (KV_LOAD(x[i]) > peak) peak = KV_LOAD(x[i]);
    for (int64_t i = start; i < stop; i += stride) total += exp(KV_LOAD(x[i]) - peak);
    for (int64_t i = start; i < stop; i += stride) KV_STORE(out[i], exp(KV_LOAD(x[i]) - peak) / total);
  }
}
