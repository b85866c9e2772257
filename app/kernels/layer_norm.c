#include <tgmath.h>
#include "kverify.h"

void layer_norm(const T_x *x, const T_gamma *gamma, const T_beta *beta, T_out *out, int64_t size, int64_t length,
                NUMBER epsilon) {
  for (const T_x *end = x + size; x < end; x += length, out += length) {
    NUMBER mean = 0, squares = 0;
    for (int64_t i = 0; i < length; i++) mean += KV_LOAD(x[i]);
    mean /= length;
    for (int64_t i = 0; i < length; i++) squares += (KV_LOAD(x[i]) - mean) * (KV_LOAD(x[i]) - mean);
    const NUMBER scale = 1 / sqrt(squares / length + epsilon);
    for (int64_t i = 0; i < length; i++)
      KV_STORE(out[i], (KV_LOAD(x[i]) - mean) * scale * KV_LOAD(gamma[i]) + KV_LOAD(beta[i]));
  }
}
