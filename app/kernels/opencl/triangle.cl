#include "kverify.h"

/* A pitch of 0 repeats one row. */
__kernel void triangle(__global const T_x *x, __global T_out *out, long rows, long columns, long pitch,
    NUMBER fill, int lower) {
  const long i = get_global_id(0);
  if (i >= rows * columns) return;
  const long row = i / columns, column = i % columns;
  const int kept = lower ? column <= row : column >= row;
  KV_STORE(T_out, out, i, kept ? (NUMBER)KV_LOAD(T_x, x, row * pitch + column) : fill);
}
