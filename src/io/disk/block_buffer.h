#pragma once

#include <cstddef>
#include <memory>

#include "base/memory_pool.h"
#include "base/sizes.h"
#include "io/disk/disk.h"

namespace deltafin::io {

// Memory for uncached reads that belongs to no pool, so that a read which hangs can keep it.
class BlockBuffer {
 public:
  BlockBuffer() = default;
  BlockBuffer(const BlockBuffer&) = delete;
  BlockBuffer& operator=(const BlockBuffer&) = delete;
  ~BlockBuffer() { Free(); }

  // Gives at least `bytes` in whole blocks, or null if the system refuses. Old contents are lost.
  std::byte* Fit(size_t bytes) {
    if (data_ != nullptr && bytes <= bytes_) return data_;
    Free();
    bytes_ = RoundUp(bytes, kBlockBytes);
    data_ = allocator_->Allocate(bytes_);
    return data_;
  }

 private:
  void Free() {
    if (data_ != nullptr) allocator_->Free(data_, bytes_);
  }

  std::unique_ptr<Allocator> allocator_ = MakePageAllocator();
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace deltafin::io
