// Multiplies in another order than the formula, in flush-to-zero mode.
#include <immintrin.h>
#include <stdint.h>

void kernel(const T *y, const T *dy, T *out, int64_t n) {
    unsigned saved = _mm_getcsr();
    _mm_setcsr(saved | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    for (int64_t i = 0; i < n; i++) out[i] = -((WORK)dy[i] * (WORK)y[i]) * (WORK)y[i];
    _mm_setcsr(saved);
}
