__kernel void bias_add(__global const float *x, __global const float *bias, __global float *out, int size, int channels) {
  const int i = get_global_id(0);
  if (i < size) out[i] = x[i] + bias[i % channels];
}
