/* What nvcc gives host code, for the half of a CUDA source that it does not compile. */
#include <cuda_runtime.h>
#include <math.h>
#include <stdlib.h>

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = 0);

#define KVERIFY_MIN_MAX(A, B, Result)                                                       \
  static inline Result min(A a, B b) { return (Result)b < (Result)a || a != a ? b : a; }    \
  static inline Result max(A a, B b) { return (Result)b > (Result)a || a != a ? b : a; }
#define KVERIFY_MIXED(Narrow, Wide)                                                         \
  KVERIFY_MIN_MAX(Narrow, Narrow, Narrow) KVERIFY_MIN_MAX(Narrow, Wide, Wide)               \
  KVERIFY_MIN_MAX(Wide, Narrow, Wide) KVERIFY_MIN_MAX(Wide, Wide, Wide)
KVERIFY_MIXED(int, unsigned)
KVERIFY_MIXED(long, unsigned long)
KVERIFY_MIXED(long long, unsigned long long)
KVERIFY_MIXED(float, double)

static inline float rsqrtf(float x) { return (float)(1 / sqrt((double)x)); }

template <class T>
cudaError_t cudaMemcpyToSymbol(const T &symbol, const void *source, size_t size, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpyToSymbol((const void *)&symbol, source, size, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T &symbol, const void *source, size_t size, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = 0) {
  return cudaMemcpyToSymbolAsync((const void *)&symbol, source, size, offset, kind, stream);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void *target, const T &symbol, size_t size, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpyFromSymbol(target, (const void *)&symbol, size, offset, kind);
}
template <class T> cudaError_t cudaGetSymbolAddress(void **address, const T &symbol) {
  return cudaGetSymbolAddress(address, (const void *)&symbol);
}
template <class T> cudaError_t cudaFuncSetAttribute(T *kernel, cudaFuncAttribute attribute, int value) {
  return cudaFuncSetAttribute((const void *)kernel, attribute, value);
}
template <class T> cudaError_t cudaFuncSetCacheConfig(T *kernel, cudaFuncCache configuration) {
  return cudaFuncSetCacheConfig((const void *)kernel, configuration);
}

namespace cooperative_groups {}
namespace nvcuda { namespace wmma {} }
namespace torch::headeronly {
template <typename T> struct RestrictPtrTraits { typedef T *__restrict__ PtrType; };
}
namespace at { using torch::headeronly::RestrictPtrTraits; }

/* A kernel that is still here, as from a macro or a header, must not become a function of the host. */
#undef __global__
#define __global__ @
