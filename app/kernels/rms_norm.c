#include <tgmath.h>
#include "kverify.h"

void rms_norm(const T_x *x, const T_gamma *gamma, T_out *out, int64_t size, int64_t length, NUMBER epsilon) {
  for (const T_x *end = x + size; x < end; x += length, out += length) {
    NUMBER squares = 0;
    for (int64_t i = 0; i < length; i++) squares += (NUMBER)KV_LOAD(x[i]) * KV_LOAD(x[i]);
    const NUMBER scale = 1 / sqrt(squares / length + epsilon);
    for (int64_t i = 0; i < length; i++) KV_STORE(out[i], KV_LOAD(x[i]) * scale * KV_LOAD(gamma[i]));
  }
}
