template <class E> __global__ void bias_add(const E *x, const E *bias, E *out, int size, int channels) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) out[i] = x[i] + bias[i % channels];
}
