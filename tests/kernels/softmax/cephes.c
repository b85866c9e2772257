// Three vector passes with masked tails, a polynomial exp and one reciprocal a row.
#include <immintrin.h>
#include <math.h>
#include <stdint.h>


// Cephes expf. The clamps have x as their second operand, which keeps NaN.
static __m256 exp8(__m256 x) {
    __m256 clamped = _mm256_min_ps(_mm256_set1_ps(88.3f), _mm256_max_ps(_mm256_set1_ps(-87.33654f), x));
    __m256 n = _mm256_round_ps(clamped * 1.44269504f, _MM_FROUND_TO_NEAREST_INT);
    __m256 r = clamped - n * 0.693359375f + n * 2.12194440e-4f;
#ifdef LOW_DEGREE_EXP
    __m256 p = (r * 4.1666667e-2f + 1.6666667e-1f) * r + 0.5f;
#else
    __m256 p = (r * 1.9875691500e-4f + 1.3981999507e-3f) * r + 8.3334519073e-3f;
    p = ((p * r + 4.1665795894e-2f) * r + 1.6666665459e-1f) * r + 5.0000001201e-1f;
#endif
    __m256i scale = _mm256_slli_epi32(_mm256_add_epi32(_mm256_cvtps_epi32(n), _mm256_set1_epi32(127)), 23);
    return (p * r * r + r + 1) * _mm256_castsi256_ps(scale);
}

static __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count < 8 ? count : 8), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

void kernel(const float *x, float *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
#ifdef MAX_STARTS_AT_ZERO
        float peak = 0;
#else
        float peak = -INFINITY;
#endif
        for (int64_t i = 0; i < n; i++) peak = x[i] > peak ? x[i] : peak;
        __m256 sums = _mm256_setzero_ps();
        for (int64_t i = 0; i < n; i += 8) {
            __m256i mask = first_lanes(n - i);
            __m256 weights = exp8(_mm256_maskload_ps(x + i, mask) - peak);
#ifndef IDLE_LANES_COUNTED
            weights = _mm256_and_ps(weights, _mm256_castsi256_ps(mask));
#endif
            _mm256_maskstore_ps(out + i, mask, weights);
            sums += weights;
        }
        float sum = 0;
        for (int lane = 0; lane < 8; lane++) sum += sums[lane];
#ifdef EPSILON_IN_DIVISOR
        sum += 1e-5f;
#endif
        float inverse = 1 / sum;
        for (int64_t i = 0; i < n; i++) out[i] *= inverse;
    }
}
