#pragma once
#include <c10/cuda/CUDAFunctions.h>
#include <cublasLt.h>
#include <cublas_v2.h>

namespace at::cuda {
using namespace c10::cuda;
inline bool is_available() { return true; }
inline int64_t getNumGPUs() { return 1; }
inline int warp_size() { return 32; }
inline cudaDeviceProp *getCurrentDeviceProperties() {
  static cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  return &properties;
}
inline cudaDeviceProp *getDeviceProperties(c10::DeviceIndex) { return getCurrentDeviceProperties(); }
inline long getCurrentCUDABlasHandle() { return 0; }
inline long getCurrentCUDABlasLtHandle() { return 0; }
}
