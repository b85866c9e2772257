/* The few things that kernels use of what PyTorch's headers bring. */
#include <cassert>
#include <climits>
#include <cstdint>
#include <cstdio>
#ifdef KVERIFY_STANDARD_LIBRARY
#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>
#include <vector>
#endif
#ifdef KVERIFY_HALF
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif
#ifdef KVERIFY_TORCH_TYPES
#include <ATen/core/TensorAccessor.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
namespace torch { using namespace at; }
#endif
