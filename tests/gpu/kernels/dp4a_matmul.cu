// Four int8 products an instruction. k is a multiple of 4.
__global__ void matmul(const int8_t *a, const int8_t *b, int *out, int m, int n, int k) {
  const int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  if (row >= m || column >= n) return;
  int total = 0;
  for (int p = 0; p < k; p += 4) {
    int packed = 0;
    for (int t = 0; t < 4; t++) packed |= (b[(p + t) * n + column] & (FAULT ? -1 : 0xff)) << 8 * t;
    total = __dp4a(__ldg((const int *)(a + row * k + p)), packed, total);
  }
  out[row * n + column] = total;
}
