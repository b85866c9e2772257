// Pairs, in a loop over the grid, and the odd element at the end.
__global__ void mul_add(const half *x, const half *y, const half *z, half *out, int size) {
  const int own = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = own; i < (size + FAULT) / 2; i += gridDim.x * blockDim.x)
    ((half2 *)out)[i] = __hfma2(((const half2 *)x)[i], ((const half2 *)y)[i], ((const half2 *)z)[i]);
  if (!FAULT && own == 0 && size % 2) out[size - 1] = __hfma(x[size - 1], y[size - 1], z[size - 1]);
}
