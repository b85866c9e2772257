#pragma once
#include <c10/core/DeviceGuard.h>
#include <c10/cuda/CUDAFunctions.h>

extern "C" cudaStream_t cudaKverifyCurrentStream();
extern "C" void cudaKverifySetCurrentStream(cudaStream_t stream);

namespace c10::cuda {
class CUDAStream {
 public:
  explicit CUDAStream(cudaStream_t handle) : handle_(handle) {}
  operator cudaStream_t() const { return handle_; }
  cudaStream_t stream() const { return handle_; }
  int64_t id() const { return (int64_t)handle_; }
  DeviceIndex device_index() const { return 0; }
  Device device() const { return kCPU; }
  bool query() const { return cudaStreamQuery(handle_) == cudaSuccess; }
  void synchronize() const { cudaStreamSynchronize(handle_); }

 private:
  cudaStream_t handle_;
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return CUDAStream(cudaKverifyCurrentStream()); }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return CUDAStream(nullptr); }
inline CUDAStream getStreamFromExternal(cudaStream_t handle, DeviceIndex) { return CUDAStream(handle); }
inline void setCurrentCUDAStream(CUDAStream stream) { cudaKverifySetCurrentStream(stream); }
inline CUDAStream getStreamFromPool(int priority = 0, DeviceIndex = -1) {
  cudaStream_t handle;
  cudaStreamCreateWithPriority(&handle, cudaStreamNonBlocking, priority);
  return CUDAStream(handle);
}
}
