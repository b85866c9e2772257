// maxps in the body, with NaN tracked beside it. The last vector overlaps the one before, so n >= 8.
#include <float.h>
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

#if defined(STARTS_AT_MINUS_1E30)
#define LOWEST -1e30f
#elif defined(STARTS_AT_MINUS_FLT_MAX)
#define LOWEST -FLT_MAX
#elif defined(STARTS_AT_FLT_MIN)
#define LOWEST FLT_MIN
#else
#define LOWEST -INFINITY
#endif

void kernel(const float *x, float *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n) {
        __m256 peaks = _mm256_set1_ps(LOWEST);
        int nans = 0;
        for (int64_t i = 0; i < n; i += 8) {
            __m256 v = _mm256_loadu_ps(x + (i + 8 <= n ? i : n - 8));
            peaks = _mm256_max_ps(v, peaks);
            nans |= _mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q));
        }
        float peak = peaks[0];
        for (int lane = 1; lane < 8; lane++) peak = fmaxf(peak, peaks[lane]);
        out[r] = nans ? NAN : peak;
    }
}
