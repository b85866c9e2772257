// int8 products, added in neighbouring pairs and then into 32 bits.
#include <immintrin.h>
#include <stdint.h>

void kernel(const int8_t *a, const int8_t *b, int32_t *out, int64_t m, int64_t k, int64_t n) {
    for (int64_t cell = 0; cell < m * n; cell++) {
        const int8_t *row = a + cell / n * k, *column = b + cell % n;
        __m256i sums = _mm256_setzero_si256();
        int32_t sum = 0;
        for (int64_t p = 0; p < k; p += 16) {
            __v16hi left = {0}, right = {0};
            for (int i = 0; i < 16 && p + i < k; i++) left[i] = row[p + i], right[i] = column[(p + i) * n];
#ifdef SHIFTED_PAIRS_SATURATE
            // The pmaddubsw recipe: make a unsigned, and take 128 * sum(b) off afterwards.
            left += 128;
            for (int i = 0; i < 16; i++) sum -= 128 * right[i];
#endif
            __m256i pairs = _mm256_madd_epi16((__m256i)left, (__m256i)right);
#if defined(SIGNED_PAIRS_SATURATE) || defined(SHIFTED_PAIRS_SATURATE)
            pairs = _mm256_max_epi32(_mm256_min_epi32(pairs, _mm256_set1_epi32(INT16_MAX)), _mm256_set1_epi32(INT16_MIN));
#endif
            sums = _mm256_add_epi32(sums, pairs);
        }
        for (int lane = 0; lane < 8; lane++) sum += ((__v8si)sums)[lane];
        out[cell] = sum;
    }
}
