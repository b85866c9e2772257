#include <cub/block/block_scan.cuh>
#include <cuda/atomic>

// One pass over one long row. A block takes a ticket, and waits for the total of the blocks before it.
__device__ int tickets, finished, prefix;

__global__ void cumsum(const int *x, int *out, int size) {
  using Scan = cub::BlockScan<int, 128>;
  __shared__ typename Scan::TempStorage room;
  __shared__ int ticket, before;
  if (threadIdx.x == 0) ticket = atomicInc((unsigned *)&tickets, gridDim.x - 1);
  __syncthreads();
  const int i = ticket * 128 + threadIdx.x;
  int own = i < size ? x[i] : 0, total;
  Scan(room).InclusiveSum(own, own, total);
  if (threadIdx.x == 0) {
    cuda::atomic_ref<int, cuda::thread_scope_device> turn(finished);
    while (!FAULT && turn.load(cuda::memory_order_acquire) != ticket) __nanosleep(20);
    before = ticket ? prefix : 0;
    prefix = before + total;
    if (!FAULT) turn.store((ticket + 1) % gridDim.x, cuda::memory_order_release);
  }
  __syncthreads();
  if (i < size) out[i] = before + own;
}
