#include "kverify.h"

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* A negative top or left asks for SAME padding. */
void avgpool(const T_x *x, T_out *out, int64_t planes, int64_t height, int64_t width, int64_t lanes, int64_t out_height,
             int64_t out_width, int64_t kh, int64_t kw, int64_t sh, int64_t sw, int64_t top, int64_t left) {
  if (top < 0) top = MAX((out_height - 1) * sh + kh - height, 0) / 2;
  if (left < 0) left = MAX((out_width - 1) * sw + kw - width, 0) / 2;
  for (int64_t plane = 0; plane < planes; plane++, x += height * width * lanes)
    for (int64_t row = -top; row < out_height * sh - top; row += sh)
      for (int64_t column = -left; column < out_width * sw - left; column += sw)
        for (int64_t lane = 0; lane < lanes; lane++, out++) {
          NUMBER total = 0;
          for (int64_t i = MAX(row, 0); i < MIN(row + kh, height); i++)
            for (int64_t j = MAX(column, 0); j < MIN(column + kw, width); j++)
              total += KV_LOAD(x[(i * width + j) * lanes + lane]);
          KV_STORE(*out, total / (kh * kw));
        }
}
