#include <mma.h>
using namespace nvcuda;

// One warp for each 16 x 16 tile of the product, staged through shared memory so that any size works.
__global__ void matmul(const T *a, const T *b, T *out, int m, int n, int k) {
  __shared__ __align__(32) T left[256], right[256];
  __shared__ __align__(32) float sums[256];
  const int row = blockIdx.y * 16, column = blockIdx.x * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::row_major> b_part;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> total;
  wmma::fill_fragment(total, 0.0f);
  for (int start = 0; start < (FAULT ? k / 16 * 16 : k); start += 16) {
    for (int at = threadIdx.x; at < 256; at += 32) {
      const int i = at / 16, j = at % 16;
      left[at] = row + i < m && start + j < k ? a[(size_t)(row + i) * k + start + j] : T(0.0f);
      right[at] = start + i < k && column + j < n ? b[(size_t)(start + i) * n + column + j] : T(0.0f);
    }
    __syncwarp();
    wmma::load_matrix_sync(a_part, left, 16);
    wmma::load_matrix_sync(b_part, right, 16);
    wmma::mma_sync(total, a_part, b_part, total);
    __syncwarp();
  }
  wmma::store_matrix_sync(sums, total, 16, wmma::mem_row_major);
  __syncwarp();
  for (int at = threadIdx.x; at < 256; at += 32)
    if (row + at / 16 < m && column + at % 16 < n) out[(size_t)(row + at / 16) * n + column + at % 16] = T(sums[at]);
}
