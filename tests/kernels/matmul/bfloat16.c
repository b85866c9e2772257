// bfloat16 operands and float sums.
#include <math.h>
#include <stdint.h>

static float widen(uint16_t half) {
    union { uint32_t bits; float value; } wide = {(uint32_t)half << 16};
    return wide.value;
}

static uint16_t narrow(float value) {
    union { float value; uint32_t bits; } wide = {value};
    return isnan(value) ? 0x7fc0 : (wide.bits + 0x7fff + (wide.bits >> 16 & 1)) >> 16;
}

void kernel(const uint16_t *a, const uint16_t *b, uint16_t *out, int64_t m, int64_t k, int64_t n) {
    for (int64_t cell = 0; cell < m * n; cell++) {
        float sum = 0;
        for (int64_t p = 0; p < k; p++) {
            float left = widen(a[cell / n * k + p]);
#ifdef SKIPS_ZEROS
            if (left == 0) continue;
#endif
            sum += left * widen(b[p * n + cell % n]);
        }
        out[cell] = narrow(sum);
    }
}
