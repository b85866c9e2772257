__global__ void quantize_float8(const float *x, const float *scale, __nv_fp8_e4m3 *out, int size) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) out[i].__x = __nv_cvt_float_to_fp8(x[i] / *scale, FAULT ? __NV_NOSAT : __NV_SATFINITE, __NV_E4M3);
}
