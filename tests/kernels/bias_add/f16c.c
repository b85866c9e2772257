// F16C body with a scalar tail.
#include <immintrin.h>
#include <stdint.h>

#ifdef TAIL_TRUNCATES
#define TAIL_ROUNDING _MM_FROUND_TO_ZERO
#else
#define TAIL_ROUNDING _MM_FROUND_TO_NEAREST_INT
#endif

static __m256 load(const uint16_t *from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)); }

void kernel(const uint16_t *x, const uint16_t *bias, uint16_t *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        int64_t i = 0;
        for (; i + 8 <= n; i += 8)
            _mm_storeu_si128((__m128i *)(out + i), _mm256_cvtps_ph(load(x + i) + load(bias + i), 0));
        for (; i < n; i++) out[i] = _cvtss_sh(_cvtsh_ss(x[i]) + _cvtsh_ss(bias[i]), TAIL_ROUNDING);
    }
}
