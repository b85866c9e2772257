#pragma once
#include <c10/cuda/CUDAException.h>
#include <cublas_v2.h>
#include <cusparse.h>

#define AT_CUDA_CHECK(call) C10_CUDA_CHECK(call)
#define TORCH_CUDABLAS_CHECK(call) (void)(call)
