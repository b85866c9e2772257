/* Stands in for libcudart. It describes the device, and hands all other calls to Python by name.
   The build defines FORWARDED as FORWARD(name) for each function that its objects need. */
#include <cuda_runtime_api.h>
#include <stdint.h>
#include <stdlib.h>

/* None of these functions takes a float, so its arguments are the first few words. A dim3 fills two. */
typedef uint64_t word;

static word forward(const char *name, const word *words) {
  /* Kernels are registered while the library loads, before anyone could set a variable in it. */
  const char *address = getenv("KVERIFY_CUDA_RUNTIME");
  return ((word(*)(const char *, const word *))strtoull(address, NULL, 10))(name, words);
}

#define FORWARD(name)                                                                                      \
  word forward_##name(word, word, word, word, word, word, word, word, word, word) __asm__(#name);          \
  word forward_##name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j) {    \
    return forward(#name, (const word[]){a, b, c, d, e, f, g, h, i, j});                                   \
  }
FORWARDED

/* Called while the process ends, when Python may be gone. */
void __cudaUnregisterFatBinary(void **handle) {}

/* An A100. */
#define PROPERTIES(X)                                                   \
  X(major, ComputeCapabilityMajor, 8)                                   \
  X(minor, ComputeCapabilityMinor, 0)                                   \
  X(multiProcessorCount, MultiProcessorCount, 108)                      \
  X(warpSize, WarpSize, 32)                                             \
  X(maxThreadsPerBlock, MaxThreadsPerBlock, 1024)                       \
  X(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 2048)     \
  X(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 32)         \
  X(maxThreadsDim[0], MaxBlockDimX, 1024)                               \
  X(maxThreadsDim[1], MaxBlockDimY, 1024)                               \
  X(maxThreadsDim[2], MaxBlockDimZ, 64)                                 \
  X(maxGridSize[0], MaxGridDimX, INT32_MAX)                             \
  X(maxGridSize[1], MaxGridDimY, 65535)                                 \
  X(maxGridSize[2], MaxGridDimZ, 65535)                                 \
  X(sharedMemPerBlock, MaxSharedMemoryPerBlock, 48 << 10)               \
  X(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 163 << 10)    \
  X(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 164 << 10) \
  X(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, 1 << 10)   \
  X(totalConstMem, TotalConstantMemory, 64 << 10)                       \
  X(regsPerBlock, MaxRegistersPerBlock, 64 << 10)                       \
  X(regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 64 << 10)     \
  X(l2CacheSize, L2CacheSize, 40 << 20)                                 \
  X(memoryBusWidth, GlobalMemoryBusWidth, 5120)                         \
  X(textureAlignment, TextureAlignment, 512)                            \
  X(asyncEngineCount, AsyncEngineCount, 3)                              \
  X(concurrentKernels, ConcurrentKernels, 1)                            \
  X(cooperativeLaunch, CooperativeLaunch, 1)                            \
  X(unifiedAddressing, UnifiedAddressing, 1)                            \
  X(managedMemory, ManagedMemory, 1)                                    \
  X(concurrentManagedAccess, ConcurrentManagedAccess, 1)                \
  X(canMapHostMemory, CanMapHostMemory, 1)                              \
  X(memoryPoolsSupported, MemoryPoolsSupported, 1)                      \
  X(streamPrioritiesSupported, StreamPrioritiesSupported, 1)            \
  X(integrated, Integrated, 0)                                          \
  X(clusterLaunch, ClusterLaunch, 0)

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  *properties = (struct cudaDeviceProp){.name = "kverify's virtual GPU", .totalGlobalMem = 40ull << 30};
#define FILL(field, attribute, value) properties->field = value;
  PROPERTIES(FILL)
  return device > 0 ? cudaErrorInvalidDevice : cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *result, enum cudaDeviceAttr wanted, int device) {
  switch (wanted) {
#define ANSWER(field, attribute, value) case cudaDevAttr##attribute: *result = value; break;
    PROPERTIES(ANSWER)
    ANSWER(, ClockRate, 1410000)
    ANSWER(, MemoryClockRate, 1215000)
    ANSWER(, ComputeMode, cudaComputeModeDefault)
    default: return forward("cudaDeviceGetAttribute for this attribute", NULL);
  }
  return device > 0 ? cudaErrorInvalidDevice : cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
  *attributes = (struct cudaFuncAttributes){
      .maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = 80, .binaryVersion = 80,
      .maxDynamicSharedSizeBytes = 48 << 10};
  return cudaSuccess;
}
