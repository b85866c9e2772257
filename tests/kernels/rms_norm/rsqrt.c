// FMA squares with a scalar tail, then rsqrtss and one Newton step.
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

static float inverse_root(float value) {
    float root = _mm_cvtss_f32(_mm_rsqrt_ss(_mm_set_ss(value)));
#ifndef RAW_RSQRT
    if (root > 0) root *= 1.5f - 0.5f * value * root * root;
#endif
    return root;
}

void kernel(const float *x, const float *gamma, float *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        __m256 lanes = _mm256_setzero_ps();
        int64_t i = 0;
        for (; i + 8 <= n; i += 8) lanes = _mm256_fmadd_ps(_mm256_loadu_ps(x + i), _mm256_loadu_ps(x + i), lanes);
        float squares = 0;
        for (int lane = 0; lane < 8; lane++) squares += lanes[lane];
#ifdef TAIL_NOT_SQUARED
        for (; i < n; i++) squares += fabsf(x[i]);
#else
        for (; i < n; i++) squares += x[i] * x[i];
#endif
#if defined(DIVIDES_BY_PADDED_LENGTH)
        float scale = inverse_root(squares / ((n + 7) / 8 * 8) + 1e-6f);
#elif defined(EPSILON_BEFORE_MEAN)
        float scale = inverse_root((squares + 1e-6f) / n);
#else
        float scale = inverse_root(squares / n + 1e-6f);
#endif
        for (i = 0; i < n; i++) out[i] = x[i] * (scale * gamma[i]);
    }
}
