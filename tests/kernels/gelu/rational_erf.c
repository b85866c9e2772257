// erf by Abramowitz and Stegun 7.1.26 (error 1.5e-7), or by their 7.1.25 (error 2.5e-5).
#include <math.h>
#include <stdint.h>

static float rational_erf(float z) {
#ifdef THREE_TERM_ERF
    float t = 1 / (1 + 0.47047f * fabsf(z)), p = (0.7478556f * t - 0.0958798f) * t + 0.3480242f;
#else
    float t = 1 / (1 + 0.3275911f * fabsf(z));
    float p = (((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f;
#endif
    return copysignf(1 - p * t * expf(-z * z), z);
}

void kernel(const T *x, T *out, int64_t n) {
#ifdef SHORT_CONSTANT
    const float scale = 0.7071f;
#else
    const float scale = 0.70710678f;
#endif
    for (int64_t i = 0; i < n; i++) out[i] = 0.5f * x[i] * (1 + rational_erf(x[i] * scale));
}
