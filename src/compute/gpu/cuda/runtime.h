#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "compute/backend.h"

namespace deltafin::cuda {

// Formats a CUDA version number: 12080 is "12.8".
std::string FormatVersion(int version);

// Throws kDevice unless `status` is success. `action` completes "the GPU failed while ...".
void Check(cudaError_t status, const char* action);

std::string NameOf(int device);

// Makes `device` the calling thread's GPU.
void UseDevice(int device);

// A queue of work that runs beside all others.
class Stream {
 public:
  explicit Stream(int device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  int device() const { return device_; }
  // The handle, for the calling thread to queue work on.
  cudaStream_t Use() const;
  // Waits for all queued work. Meant for clean-up: a failure is left for the next call to report.
  void Drain() const noexcept;

 private:
  int device_;
  cudaStream_t stream_ = nullptr;
};

class Event final : public Fence {
 public:
  explicit Event(int device);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() override;

  void Record(const Stream& stream);
  // Polls for a moment, and then sleeps. It returns at once if nothing was ever recorded.
  void Wait() override;

 private:
  int device_;
  cudaEvent_t event_ = nullptr;
};

}  // namespace deltafin::cuda
