#pragma once
#include <c10/cuda/CUDAGuard.h>

namespace c10::cuda {
class CUDAEvent {
 public:
  CUDAEvent(unsigned flags = cudaEventDisableTiming) { cudaEventCreateWithFlags(&handle_, flags); }
  operator cudaEvent_t() const { return handle_; }
  cudaEvent_t event() const { return handle_; }
  void record(const CUDAStream &stream = getCurrentCUDAStream()) { cudaEventRecord(handle_, stream); }
  void block(const CUDAStream &stream) { cudaStreamWaitEvent(stream, handle_); }
  bool query() const { return cudaEventQuery(handle_) == cudaSuccess; }
  void synchronize() const { cudaEventSynchronize(handle_); }

 private:
  cudaEvent_t handle_;
};
}
