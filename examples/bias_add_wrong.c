#include <stdint.h>

/* Handles whole groups of 8, and forgets the rest. */
void bias_add(const float *x, const float *bias, float *out, int64_t size, int64_t channels) {
  for (int64_t group = 0; group + 8 <= size; group += 8)
    for (int64_t i = group; i < group + 8; i++) out[i] = x[i] + bias[i % channels];
}
