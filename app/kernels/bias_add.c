#include "kverify.h"

/* x is [..., channels, plane / lanes, lanes], and bias is [channels, lanes]. */
void bias_add(const T_x *x, const T_bias *bias, T_out *out, int64_t size, int64_t channels, int64_t plane, int64_t lanes) {
  for (int64_t start = 0, channel = 0; start < size; start += plane, channel = channel + 1 < channels ? channel + 1 : 0) {
    const T_bias *own = bias + channel * lanes;
    if (lanes == 1) {
      const NUMBER shift = KV_LOAD(own[0]);
      for (int64_t i = start; i < start + plane; i++) KV_STORE(out[i], (NUMBER)KV_LOAD(x[i]) + shift);
    } else {
      for (int64_t i = start; i < start + plane; i += lanes)
        for (int64_t lane = 0; lane < lanes; lane++)
          KV_STORE(out[i + lane], (NUMBER)KV_LOAD(x[i + lane]) + (NUMBER)KV_LOAD(own[lane]));
    }
  }
}
