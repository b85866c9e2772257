// A block for each row of 128. Steps within a warp need only that warp's barrier.
__global__ void sort(const int *x, int *values, int64_t *indices) {
  __shared__ int keys[128], places[128];
  const int i = threadIdx.x, at = blockIdx.x * 128 + i;
  keys[i] = x[at], places[i] = i;
  for (int run = 2; run <= 128; run *= 2)
    for (int step = run / 2; step; step /= 2) {
      if (step >= (FAULT ? 32 : 16)) __syncthreads();
      else __syncwarp();
      const int other = i ^ step;
      if (other > i && (keys[i] > keys[other]) == !(i & run)) {
        const int key = keys[i], place = places[i];
        keys[i] = keys[other], places[i] = places[other];
        keys[other] = key, places[other] = place;
      }
    }
  __syncwarp();
  values[at] = keys[i], indices[at] = places[i];
}
