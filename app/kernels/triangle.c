#include "kverify.h"

/* A pitch of 0 repeats one row. */
void triangle(const T_x *x, T_out *out, int64_t rows, int64_t columns, int64_t pitch, NUMBER fill, int lower) {
  for (int64_t row = 0; row < rows; row++)
    for (int64_t column = 0; column < columns; column++) {
      const int kept = lower ? column <= row : column >= row;
      KV_STORE(out[row * columns + column], kept ? (NUMBER)KV_LOAD(x[row * pitch + column]) : fill);
    }
}
