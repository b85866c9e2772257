// Four warps for each 32 x 32 tile, fed through two stages of cp.async. All sizes are multiples of 32.
__device__ unsigned shared_address(const void *place) { return __cvta_generic_to_shared(place); }

__device__ void copy_async(half *to, const half *from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from));
}

__global__ void matmul(const half *a, const half *b, half *out, int m, int n, int k) {
  __shared__ __align__(16) half left[2][32][40], right[2][32][40];
  const int lane = threadIdx.x % 32, down = threadIdx.x / 64 * 16, across = threadIdx.x / 32 % 2 * 16;
  const int row = blockIdx.y * 32, column = blockIdx.x * 32, i = threadIdx.x / 4, j = threadIdx.x % 4 * 8;
  auto fetch = [&](int stage, int start) {
    if (start < k) {
      copy_async(&left[stage][i][j], a + (row + i) * k + start + j);
      copy_async(&right[stage][i][j], b + (start + i) * n + column + j);
    }
    asm volatile("cp.async.commit_group;");
  };
  float total[2][4] = {};
  fetch(0, 0);
  for (int start = 0, stage = 0; start < k; start += 32, stage ^= 1) {
    fetch(stage ^ 1, start + 32);
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    if (!FAULT) __syncthreads();
    for (int p = 0; p < 32; p += 16) {
      unsigned x[4], y[4];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                   : "r"(shared_address(&left[stage][down + lane % 16][p + lane / 16 * 8])));
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(y[0]), "=r"(y[1]), "=r"(y[2]), "=r"(y[3])
                   : "r"(shared_address(&right[stage][p + lane % 16][across + lane / 16 * 8])));
      for (int t = 0; t < 2; t++)
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                     : "+f"(total[t][0]), "+f"(total[t][1]), "+f"(total[t][2]), "+f"(total[t][3])
                     : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[2 * t]), "r"(y[2 * t + 1]));
    }
    __syncthreads();
  }
  for (int t = 0; t < 2; t++)
    for (int h = 0; h < 2; h++)
      *(half2 *)&out[(row + down + lane / 4 + 8 * h) * n + column + across + 8 * t + lane % 4 * 2] =
          __floats2half2_rn(total[t][2 * h], total[t][2 * h + 1]);
}
