// Aligned loads and stores where the pointers allow them, and a scalar loop otherwise.
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

void kernel(const float *x, float *out, int64_t n) {
#if defined(CHECKS_INPUT_ALIGNMENT_ONLY)
    uintptr_t addresses = (uintptr_t)x;
#elif defined(CHECKS_OUTPUT_ALIGNMENT_ONLY)
    uintptr_t addresses = (uintptr_t)out;
#else
    uintptr_t addresses = (uintptr_t)x | (uintptr_t)out;
#endif
    int64_t i = 0;
    if (addresses % 32 == 0)
        for (; i + 8 <= n; i += 8) {
            __m256 v = _mm256_load_ps(x + i);
            __asm__("" : "+x"(v));  // Keeps the aligned load from being folded into an unaligned operand.
            // maxps returns its second operand when either is NaN.
            _mm256_store_ps(out + i, _mm256_max_ps(_mm256_setzero_ps(), v));
        }
#ifdef TAIL_DROPS_NAN
    for (; i < n; i++) out[i] = x[i] > 0 ? x[i] : 0;
#else
    for (; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];
#endif
}
