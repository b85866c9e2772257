// A warp for each row. Of equal values, the first wins.
__global__ void argmax(const int *x, int64_t *out, int width) {
  int best = INT_MIN;
  unsigned place = UINT_MAX;
  for (int i = threadIdx.x; i < width; i += 32)
    if (const int value = x[blockIdx.x * width + i]; value > best || place == UINT_MAX) best = value, place = i;
  const int peak = __reduce_max_sync(~0u, best);
  const int first_lane = __ffs(__ballot_sync(~0u, best == peak)) - 1;
  place = FAULT ? __shfl_sync(~0u, place, first_lane) : __reduce_min_sync(~0u, best == peak ? place : UINT_MAX);
  if (threadIdx.x == 0) out[blockIdx.x] = place;
}
