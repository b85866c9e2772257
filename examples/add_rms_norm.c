#include <math.h>
#include <stdint.h>

void kernel(const float *x, const float *residual, const float *gamma, float *out, float *total, int64_t rows,
            int64_t n, float epsilon) {
  for (int64_t at = 0; at < rows * n; at += n) {
    float squares = 0;
    for (int64_t i = at; i < at + n; i++) {
      total[i] = x[i] + residual[i];
      squares += total[i] * total[i];
    }
    float scale = 1 / sqrtf(squares / n + epsilon);
    for (int64_t i = 0; i < n; i++) out[at + i] = total[at + i] * scale * gamma[i];
  }
}
