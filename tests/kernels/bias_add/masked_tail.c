// Eight lanes at a time, with a masked load and store for each row's tail.
#include <immintrin.h>
#include <stdint.h>

void kernel(const float *x, const float *bias, float *out, int64_t rows, int64_t n) {
    __m256i mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(n % 8), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        int64_t i = 0;
        for (; i + 8 <= n; i += 8) _mm256_storeu_ps(out + i, _mm256_loadu_ps(x + i) + _mm256_loadu_ps(bias + i));
        if (i == n) continue;
#ifdef TAIL_LOAD_UNMASKED
        __m256 tail = _mm256_loadu_ps(x + i);
#else
        __m256 tail = _mm256_maskload_ps(x + i, mask);
#endif
        _mm256_maskstore_ps(out + i, mask, tail + _mm256_maskload_ps(bias + i, mask));
    }
}
