#include "kverify.h"

/* Each cell gathers from the windows that cover it. A negative top or left asks for SAME padding. */
__kernel void avgpool_grad(__global const T_dy *dy, __global T_out *out, long planes, long height,
    long width, long lanes, long out_height, long out_width, long kh, long kw,
    long sh, long sw, long top, long left) {
  const long i = get_global_id(0);
  if (i >= planes * height * width * lanes) return;
  if (top < 0) top = max((out_height - 1) * sh + kh - height, 0L) / 2;
  if (left < 0) left = max((out_width - 1) * sw + kw - width, 0L) / 2;
  const long lane = i % lanes, column = i / lanes % width + left, row = i / lanes / width % height + top;
  const long plane = i / lanes / width / height;
  NUMBER total = 0;
  for (long down = min(row / sh, out_height - 1); down >= 0 && down * sh + kh > row; down--)
    for (long across = min(column / sw, out_width - 1); across >= 0 && across * sw + kw > column; across--)
      total += (NUMBER)KV_LOAD(T_dy, dy, ((plane * out_height + down) * out_width + across) * lanes + lane) / (kh * kw);
  KV_STORE(T_out, out, i, total);
}
