/* bfloat16 for compilers that lack it. Include it as "kverify.h". */
#ifndef KVERIFY_H
#define KVERIFY_H
#include <stdint.h>

static inline float kv_bfloat16_to_float(uint16_t kv_bits) {
  uint32_t kv_wide = (uint32_t)kv_bits << 16;
  float kv_value;
  __builtin_memcpy(&kv_value, &kv_wide, sizeof kv_value);
  return kv_value;
}

/* Rounds to nearest, ties to even. */
static inline uint16_t kv_float_to_bfloat16(float kv_value) {
  uint32_t kv_wide;
  __builtin_memcpy(&kv_wide, &kv_value, sizeof kv_wide);
  if ((kv_wide & 0x7fffffffu) > 0x7f800000u) return 0x7fc0;
  return (uint16_t)((kv_wide + 0x7fffu + (kv_wide >> 16 & 1u)) >> 16);
}

/* KV_LOAD(x[i]) and KV_STORE(out[i], value) let one source serve every element type. In C they take
   any uint16_t for a bfloat16. */
#ifdef __cplusplus
struct kv_bfloat16 {
  uint16_t kv_bits;
  kv_bfloat16() = default;
  kv_bfloat16(float kv_value) : kv_bits(kv_float_to_bfloat16(kv_value)) {}
  operator float() const { return kv_bfloat16_to_float(kv_bits); }
};
#define KV_LOAD(element) (+(element))
#define KV_STORE(element, value) ((element) = (value))
#else
typedef uint16_t kv_bfloat16;
#define KV_LOAD(element) _Generic((element), kv_bfloat16: kv_bfloat16_to_float(element), default: (element))
#define KV_STORE(element, value) \
  ((element) = _Generic((element), kv_bfloat16: kv_float_to_bfloat16(value), default: (value)))
#endif
#endif
