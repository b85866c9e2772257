// rsqrtps and one Newton step, with an exact scalar tail.
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

void kernel(const float *var, const float *accum, const float *lr, const float *grad,
            float *var_out, float *accum_out, int64_t n) {
#ifdef STALE_RATE
    static float rate;
    if (rate == 0) rate = *lr;
#else
    float rate = *lr;
#endif
    int64_t i = 0;
    for (; i + 8 <= n; i += 8) {
        __m256 g = _mm256_loadu_ps(grad + i), sum = _mm256_fmadd_ps(g, g, _mm256_loadu_ps(accum + i));
        __m256 root = _mm256_rsqrt_ps(sum);
#ifndef RAW_RSQRT
        __m256 refined = _mm256_fmadd_ps(0.5f * root, _mm256_fnmadd_ps(sum * root, root, _mm256_set1_ps(1)), root);
        // At 0 and Inf the step gives NaN, and the estimate is already exact.
        root = _mm256_blendv_ps(refined, root, _mm256_cmp_ps(refined, refined, _CMP_UNORD_Q));
#endif
        _mm256_storeu_ps(accum_out + i, sum);
        _mm256_storeu_ps(var_out + i, _mm256_fnmadd_ps(rate * g, root, _mm256_loadu_ps(var + i)));
    }
    for (; i < n; i++) {
        float before = accum[i], sum = before + grad[i] * grad[i];
        accum_out[i] = sum;
#ifdef TAIL_USES_OLD_ACCUM
        sum = before;
#endif
        var_out[i] = var[i] - rate * grad[i] / sqrtf(sum);
    }
}
