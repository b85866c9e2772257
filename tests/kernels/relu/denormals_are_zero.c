// maxss in flush-to-zero mode.
#include <immintrin.h>
#include <stdint.h>

void kernel(const float *x, float *out, int64_t n) {
    unsigned saved = _mm_getcsr();
    _mm_setcsr(saved | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    for (int64_t i = 0; i < n; i++) _mm_store_ss(out + i, _mm_max_ss(_mm_setzero_ps(), _mm_load_ss(x + i)));
    _mm_setcsr(saved);
}
