// Blocked over k, with b packed into aligned panels and a 4 x 8 register tile.
#include <immintrin.h>
#include <stdint.h>
#include <string.h>

enum { DEPTH = 64, TILE_ROWS = 4, LANES = 8 };

void kernel(const float *a, const float *b, float *out, int64_t m, int64_t k, int64_t n) {
    _Alignas(32) float panel[DEPTH][LANES];
#ifndef EMPTY_K_LEAVES_OUTPUT
    if (k == 0) memset(out, 0, m * n * sizeof *out);
#endif
    for (int64_t start = 0; start < k; start += DEPTH)
        for (int64_t j = 0; j < n; j += LANES) {
            int64_t depth = k - start < DEPTH ? k - start : DEPTH, width = n - j < LANES ? n - j : LANES;
            for (int64_t p = 0; p < depth; p++)
                for (int lane = 0; lane < LANES; lane++) panel[p][lane] = lane < width ? b[(start + p) * n + j + lane] : 0;
            for (int64_t i = 0; i < m; i += TILE_ROWS) {
                int64_t height = m - i < TILE_ROWS ? m - i : TILE_ROWS;
                __m256 tile[TILE_ROWS] = {0};
                for (int64_t p = 0; p < depth; p++)
                    for (int r = 0; r < height; r++)
                        tile[r] = _mm256_fmadd_ps(_mm256_set1_ps(a[(i + r) * k + start + p]), _mm256_load_ps(panel[p]), tile[r]);
                for (int r = 0; r < height; r++)
                    for (int lane = 0; lane < width; lane++) {
                        float *cell = out + (i + r) * n + j + lane;
#ifdef BETA_ZERO_READS_OUTPUT
                        volatile float beta = start > 0;
                        *cell = beta * *cell + tile[r][lane];
#else
                        *cell = start ? *cell + tile[r][lane] : tile[r][lane];
#endif
                    }
            }
        }
}
