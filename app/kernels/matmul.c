#include "kverify.h"

enum { TILE = 256 };

void matmul(const T_a *a, const T_b *b, T_out *out, int64_t m, int64_t k, int64_t n) {
  for (int64_t start = 0; start < n; start += TILE) {
    const int64_t width = n - start < TILE ? n - start : TILE;
    for (int64_t row = 0; row < m; row++) {
      NUMBER totals[TILE] = {0};
      for (int64_t i = 0; i < k; i++) {
        const NUMBER factor = KV_LOAD(a[row * k + i]);
        for (int64_t j = 0; j < width; j++) totals[j] += factor * KV_LOAD(b[i * n + start + j]);
      }
      for (int64_t j = 0; j < width; j++) KV_STORE(out[row * n + start + j], totals[j]);
    }
  }
}
