// A block for each row: single elements up to a 16-byte boundary, then vectors, then the rest.
__global__ void bias_add(const float *x, const float *bias, float *out, int width) {
  x += blockIdx.x * width, out += blockIdx.x * width;
  const int head = FAULT ? 0 : min(width, int(-(size_t)x % 16 / 4)), vectors = (width - head) / 4;
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    const float4 v = ((const float4 *)(x + head))[i];
    const float *b = bias + head + 4 * i;
    ((float4 *)(out + head))[i] = make_float4(v.x + b[0], v.y + b[1], v.z + b[2], v.w + b[3]);
  }
  if (threadIdx.x < head) out[threadIdx.x] = x[threadIdx.x] + bias[threadIdx.x];
  if (const int i = head + 4 * vectors + threadIdx.x; i < width) out[i] = x[i] + bias[i];
}
