#include "kverify.h"

void relu(const T_x *x, T_out *out, int64_t size) {
  for (int64_t i = 0; i < size; i++) {
    const NUMBER value = KV_LOAD(x[i]);
    KV_STORE(out[i], value < 0 ? 0 : value);
  }
}
