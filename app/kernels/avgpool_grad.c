#include "kverify.h"

static int64_t same_padding(int64_t size, int64_t windows, int64_t extent, int64_t stride) {
  const int64_t missing = (windows - 1) * stride + extent - size;
  return missing > 0 ? missing / 2 : 0;
}

static int64_t first_window(int64_t cell, int64_t extent, int64_t stride) {
  return cell < extent ? 0 : (cell - extent) / stride + 1;
}

/* Each cell gathers from the windows that cover it. A negative top or left asks for SAME padding. */
void avgpool_grad(const T_dy *dy, T_out *out, int64_t planes, int64_t height, int64_t width, int64_t lanes,
                  int64_t dy_height, int64_t dy_width, int64_t kh, int64_t kw, int64_t sh, int64_t sw, int64_t top,
                  int64_t left) {
  if (top < 0) top = same_padding(height, dy_height, kh, sh);
  if (left < 0) left = same_padding(width, dy_width, kw, sw);
  for (int64_t plane = 0; plane < planes; plane++, dy += dy_height * dy_width * lanes)
    for (int64_t row = top; row < top + height; row++)
      for (int64_t column = left; column < left + width; column++) {
        const int64_t first_i = first_window(row, kh, sh), first_j = first_window(column, kw, sw);
        for (int64_t lane = 0; lane < lanes; lane++, out++) {
          NUMBER total = 0;
          for (int64_t i = first_i; i < dy_height && i * sh <= row; i++)
            for (int64_t j = first_j; j < dy_width && j * sw <= column; j++)
              total += KV_LOAD(dy[(i * dy_width + j) * lanes + lane]);
          KV_STORE(*out, total / (kh * kw));
        }
      }
}
