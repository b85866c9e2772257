// A block for each 64 steps of one channel, with the three steps before them. The filter has four taps.
__global__ void causal_conv1d(const float *x, const float *w, float *out, int channels, int steps) {
  __shared__ float window[3 + 64];
  const int i = threadIdx.x, t = blockIdx.x * 64 + i;
  x += blockIdx.y * steps, out += blockIdx.y * steps, w += blockIdx.y % channels * 4;
  if (t < steps) window[3 + i] = x[t];
  if (i < 3 && (t >= 3 || !FAULT)) window[i] = t >= 3 ? x[t - 3] : 0;
  __syncthreads();
  if (t < steps) out[t] = w[0] * window[i] + w[1] * window[i + 1] + w[2] * window[i + 2] + w[3] * window[i + 3];
}
