// float16 held as bits, with a hand-written conversion from float.
#include <math.h>
#include <stdint.h>
#include <string.h>

static float widen(uint16_t bits) {
    _Float16 half;
    memcpy(&half, &bits, 2);
    return half;
}

static uint16_t narrow(float value) {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    uint16_t sign = bits >> 16 & 0x8000;
    bits &= 0x7fffffff;
    if (bits >= 0x7f800000) return sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00);
#ifdef CONVERSION_SATURATES
    if (bits >= 0x477ff000) return sign | 0x7bff;
#endif
    if (bits >= 0x477ff000) return sign | 0x7c00;
#ifdef FLUSHES_SUBNORMALS
    if (bits < 0x38800000) return sign;
#endif
    if (bits < 0x38800000) return sign | (uint16_t)nearbyintf(fabsf(value) * 0x1p24f);
    return sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
}

void kernel(const uint16_t *x, const uint16_t *bias, uint16_t *out, int64_t rows, int64_t n) {
    for (int64_t i = 0; i < rows * n; i++) out[i] = narrow(widen(x[i]) + widen(bias[i % n]));
}
