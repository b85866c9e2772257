__global__ void transpose(const T *x, T *out, int rows, int columns) {
  __shared__ T tile[32][33];
  const int row = blockIdx.y * 32, column = blockIdx.x * 32, j = threadIdx.x;
  for (int i = threadIdx.y; i < 32; i += 8)
    if (row + i < rows && column + j < columns + FAULT) tile[i][j] = x[(row + i) * columns + column + j];
  __syncthreads();
  for (int i = threadIdx.y; i < 32; i += 8)
    if (column + i < columns && row + j < rows) out[(column + i) * rows + row + j] = tile[j][i];
}
