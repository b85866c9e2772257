// A warp for each query and a lane for each of 32 features, with keys and values staged 32 at a time.
__global__ void attention(const T *q, const T *k, const T *v, T *out, int queries, int keys) {
  __shared__ float key[32][33], value[32][32], own[4][32];
  const int lane = threadIdx.x, warp = threadIdx.y, row = blockIdx.x * 4 + warp;
  const size_t at = ((size_t)blockIdx.y * queries + row) * 32 + lane;
  k += (size_t)blockIdx.y * keys * 32, v += (size_t)blockIdx.y * keys * 32;
  own[warp][lane] = row < queries ? float(q[at]) * rsqrtf(32) : 0;
  float peak = -INFINITY, total = 0, mixed = 0;
  for (int start = 0; start < keys; start += 32) {
    const int count = min(32, keys - start);
    __syncthreads();
    for (int i = warp; i < count; i += 4) key[i][lane] = k[(start + i) * 32 + lane], value[i][lane] = v[(start + i) * 32 + lane];
    __syncthreads();
    float score = lane < count ? 0 : -INFINITY;
    if (lane < count)
      for (int d = 0; d < 32; d++) score += own[warp][d] * key[lane][d];
    float higher = fmaxf(peak, score);
    for (int step = 16; step; step /= 2) higher = fmaxf(higher, __shfl_xor_sync(~0u, higher, step));
    const float weight = expf(score - higher), decay = expf(peak - higher);
    total *= decay, mixed *= FAULT ? 1 : decay, peak = higher;
    for (int i = 0; i < count; i++) {
      const float each = __shfl_sync(~0u, weight, i);
      total += each, mixed += each * value[i][lane];
    }
  }
  if (row < queries) out[at] = T(mixed / total);
}
