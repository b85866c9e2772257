#include <stdint.h>

void bias_add(const float *x, const float *bias, float *out, int64_t size, int64_t channels) {
  for (int64_t i = 0; i < size; i++) out[i] = x[i] + bias[i % channels];
}
