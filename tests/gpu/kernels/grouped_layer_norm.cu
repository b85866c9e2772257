#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

// Half a warp for each row.
__global__ void layer_norm(const T *x, const T *gamma, const T *beta, T *out, int rows, int width, float epsilon) {
  const auto group = cg::tiled_partition<16>(cg::this_thread_block());
  const int row = blockIdx.x * group.meta_group_size() + group.meta_group_rank();
  if (row >= rows) return;
  x += row * width, out += row * width;
  float sum = 0, squares = 0;
  for (int i = group.thread_rank(); i < width; i += 16) sum += float(x[i]);
  const float mean = cg::reduce(group, sum, cg::plus<float>()) / width;
  for (int i = group.thread_rank(); i < width; i += 16) squares += (float(x[i]) - mean) * (float(x[i]) - mean);
  const float factor = rsqrtf(cg::reduce(group, squares, cg::plus<float>()) / (width - FAULT) + epsilon);
  for (int i = group.thread_rank(); i < width; i += 16)
    out[i] = T((float(x[i]) - mean) * factor * float(gamma[i]) + float(beta[i]));
}
