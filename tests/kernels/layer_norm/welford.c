// Welford's running mean and variance.
#include <math.h>
#include <stdint.h>

void kernel(const T *x, const T *gamma, const T *beta, T *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        float mean = 0, squares = 0;
        for (int64_t i = 0; i < n; i++) {
            float step = x[i] - mean;
            mean += step / (i + 1);
            squares += step * (x[i] - mean);
        }
#if defined(EPSILON_OUTSIDE_ROOT)
        float scale = 1 / (sqrtf(squares / n) + 1e-5f);
#elif defined(EPSILON_AS_FLOOR)
        float variance = squares / n, scale = 1 / sqrtf(variance < 1e-5f ? 1e-5f : variance);
#elif defined(WRONG_EPSILON)
        float scale = 1 / sqrtf(squares / n + 1e-6f);
#else
        float scale = 1 / sqrtf(squares / n + 1e-5f);
#endif
#ifdef FOLDED
        // As in PyTorch's CPU kernel.
        float shift = -mean * scale;
        for (int64_t i = 0; i < n; i++) out[i] = (x[i] * scale + shift) * gamma[i] + beta[i];
#else
        for (int64_t i = 0; i < n; i++) out[i] = (x[i] - mean) * scale * gamma[i] + beta[i];
#endif
    }
}
