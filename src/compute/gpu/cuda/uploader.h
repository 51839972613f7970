#pragma once

#include <list>
#include <mutex>
#include <span>

#include "compute/backend.h"
#include "compute/gpu/cuda/runtime.h"

namespace deltafin::cuda {

// Copies to the GPU for any number of threads, each on a stream of its own.
class Uploader {
 public:
  explicit Uploader(int device) : device_(device) {}

  // Returns when the parts have arrived.
  void Upload(std::span<const UploadPart> parts);

 private:
  struct Lane {
    explicit Lane(int device) : stream(device), arrived(device) {}
    Stream stream;
    Event arrived;
  };

  int device_;
  std::mutex mutex_;
  std::list<Lane> idle_;  // Guarded by mutex_.
};

}  // namespace deltafin::cuda
