#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>

#include "base/memory_pool.h"
#include "base/sizes.h"
#include "compute/gpu/cuda/runtime.h"

namespace deltafin::cuda {

// Pinned memory that carries small data between the host and a stream. The host waits only when it
// is a whole lap ahead. Kernels do the copying, since a copy engine would queue it behind uploads.
class StagingRing {
 public:
  // The most that one call may ask for.
  static constexpr size_t kSegmentBytes = 512 * kKiB;
  static constexpr size_t kSegments = 4;
  // The ring takes this much of host memory, and as much of device memory.
  static constexpr size_t kBytes = kSegments * kSegmentBytes;

  StagingRing(const Stream& stream, MemoryPool& host_memory, MemoryPool& device_memory);
  ~StagingRing();

  // Returns the device address of `values`, valid for work that is queued after the next Send. That
  // work must be queued before three more calls of Stage or Borrow.
  template <typename T>
  const T* Stage(std::span<const T> values) {
    return reinterpret_cast<const T*>(StageBytes(std::as_bytes(values)));
  }
  void Send();

  // Host memory that kernels can reach, for work that is queued before the ring's next use.
  template <typename T>
  T* Borrow(size_t count) {
    return reinterpret_cast<T*>(BorrowBytes(count * sizeof(T)));
  }

 private:
  struct FreePinned {
    void operator()(std::byte* data) const { cudaFreeHost(data); }
  };

  const std::byte* StageBytes(std::span<const std::byte> bytes);
  std::byte* BorrowBytes(size_t bytes);
  size_t Take(size_t bytes);

  const Stream& stream_;
  Buffer host_share_;
  std::unique_ptr<std::byte, FreePinned> host_;
  Buffer mirror_;
  std::deque<Event> segment_done_;
  size_t segment_ = 0;
  size_t sent_ = 0;  // Offsets into the ring.
  size_t taken_ = 0;
};

}  // namespace deltafin::cuda
