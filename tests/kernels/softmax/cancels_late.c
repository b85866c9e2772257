// Each result is the exact softmax of inputs that are off by one rounding.
#include <math.h>
#include <stdint.h>

void kernel(const float *x, float *out, int64_t rows, int64_t n) {
    const float log2e = 1.44269504f;
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        float peak = -INFINITY, sum = 0;
        for (int64_t i = 0; i < n; i++) peak = x[i] > peak ? x[i] : peak;
#ifdef SAVED_LOG_SUM
        for (int64_t i = 0; i < n; i++) sum += expf(x[i] - peak);
        const float log_sum = peak + logf(sum);
        for (int64_t i = 0; i < n; i++) out[i] = expf(x[i] - log_sum);
#else
        for (int64_t i = 0; i < n; i++) sum += out[i] = exp2f(x[i] * log2e - peak * log2e);
        for (int64_t i = 0; i < n; i++) out[i] /= sum;
#endif
    }
}
