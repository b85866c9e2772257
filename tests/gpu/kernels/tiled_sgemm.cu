// 32 x 32 tiles in shared memory, and 2 x 2 results in each thread's registers.
__global__ void matmul(const float *__restrict__ a, const float *__restrict__ b, float *out, int m, int n, int k) {
  __shared__ float left[32][33], right[32][32];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 32, column = blockIdx.x * 32;
  float total[2][2] = {};
  for (int start = 0; start < k; start += 32) {
    for (int i = y; i < 32; i += 16)
      for (int j = x; j < 32; j += 16) {
        left[i][j] = row + i < m && start + j < k ? a[(row + i) * k + start + j] : 0;
        right[i][j] = start + i < k && column + j < n ? b[(start + i) * n + column + j] : 0;
      }
    __syncthreads();
#pragma unroll 4
    for (int p = 0; p < 32; p++)
      for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) total[i][j] += left[y + 16 * i][p] * right[p][x + 16 * j];
    if (!FAULT) __syncthreads();
  }
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++)
      if (row + y + 16 * i < m && column + x + 16 * j < n) out[(row + y + 16 * i) * n + column + x + 16 * j] = total[i][j];
}
