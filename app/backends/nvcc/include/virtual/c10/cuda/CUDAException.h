/* The headers in these folders stand in for PyTorch's own on the virtual GPU, and include what those do. */
#pragma once
#include <c10/util/Exception.h>
#include <cuda.h>
#include <cuda_runtime.h>

#define C10_CUDA_CHECK(call)                                                                      \
  do {                                                                                            \
    const cudaError_t kverify_error = (call);                                                     \
    TORCH_CHECK(kverify_error == cudaSuccess, "CUDA error: ", cudaGetErrorString(kverify_error)); \
  } while (0)
#define C10_CUDA_CHECK_WARN(call) (void)(call)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
