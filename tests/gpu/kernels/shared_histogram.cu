// Lanes with equal values elect one to add their count.
__global__ void bincount(const int *x, int *out, int size, int bins) {
  extern __shared__ int counts[];
  for (int i = threadIdx.x; i < bins - FAULT; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  for (int start = 0; start < size; start += blockDim.x) {
    const int i = start + threadIdx.x;
    const unsigned active = __ballot_sync(~0u, i < size);
    if (i < size) {
      const unsigned alike = __match_any_sync(active, x[i]);
      if (threadIdx.x % 32 == __ffs(alike) - 1) atomicAdd(counts + x[i], __popc(alike));
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < bins; i += blockDim.x) out[i] = counts[i];
}
