#include <stdint.h>

/* A pitch of 0 repeats one row. */
__global__ void triangle(const T_x *x, T_out *out, int64_t rows, int64_t columns, int64_t pitch,
    NUMBER fill, int lower) {
  const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= rows * columns) return;
  const int64_t row = i / columns, column = i % columns;
  const int kept = lower ? column <= row : column >= row;
  out[i] = (T_out)(kept ? (NUMBER)x[row * pitch + column] : fill);
}
