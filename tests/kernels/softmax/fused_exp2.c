// exp2(fma(x, log2 e, -max * log2 e)), as in FlashAttention 2. The second product's rounding cancels in the ratio.
#include <math.h>
#include <stdint.h>

void kernel(const float *x, float *out, int64_t rows, int64_t n) {
    const float log2e = 1.44269504f;
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        float peak = -INFINITY, sum = 0;
        for (int64_t i = 0; i < n; i++) peak = fmaxf(peak, x[i]);
        for (int64_t i = 0; i < n; i++) sum += out[i] = exp2f(fmaf(x[i], log2e, -peak * log2e));
        for (int64_t i = 0; i < n; i++) out[i] /= sum;
    }
}
