// int8, widened for the product and clamped once.
#include <stdint.h>

void kernel(const int8_t *y, const int8_t *dy, int8_t *out, int64_t n) {
#ifdef SYMMETRIC_CLAMP
    const int lowest = -127;
#else
    const int lowest = -128;
#endif
#pragma omp simd
    for (int64_t i = 0; i < n; i++) {
#ifdef NEGATES_IN_INT8
        int product = y[i] * y[i] * (int8_t)-dy[i];
#else
        int product = y[i] * y[i] * -dy[i];
#endif
        out[i] = product < lowest ? lowest : product > 127 ? 127 : product;
    }
}
