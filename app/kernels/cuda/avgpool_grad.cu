#include <stdint.h>

/* Each cell gathers from the windows that cover it. A negative top or left asks for SAME padding. */
__global__ void avgpool_grad(const T_dy *dy, T_out *out, int64_t planes, int64_t height,
    int64_t width, int64_t lanes, int64_t out_height, int64_t out_width, int64_t kh, int64_t kw,
    int64_t sh, int64_t sw, int64_t top, int64_t left) {
  const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= planes * height * width * lanes) return;
  if (top < 0) top = max((out_height - 1) * sh + kh - height, (int64_t)0) / 2;
  if (left < 0) left = max((out_width - 1) * sw + kw - width, (int64_t)0) / 2;
  const int64_t lane = i % lanes, column = i / lanes % width + left, row = i / lanes / width % height + top;
  const int64_t plane = i / lanes / width / height;
  NUMBER total = 0;
  for (int64_t down = min(row / sh, out_height - 1); down >= 0 && down * sh + kh > row; down--)
    for (int64_t across = min(column / sw, out_width - 1); across >= 0 && across * sw + kw > column; across--)
      total += (NUMBER)dy[((plane * out_height + down) * out_width + across) * lanes + lane] / (kh * kw);
  out[i] = (T_out)(total);
}
