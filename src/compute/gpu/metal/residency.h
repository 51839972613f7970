#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/threads/ticker.h"
#include "compute/gpu/metal/kernel_queue.h"
#include "compute/gpu/metal/working_set.h"

namespace deltafin::metal {

// The residency sets of one queue: all the memory that its kernels may touch. One thread makes the
// calls.
class Residency {
 public:
  explicit Residency(std::shared_ptr<KernelQueue> queue);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  ~Residency();

  KernelQueue& queue() const { return *queue_; }
  WorkingSetClaim& claim() { return claim_; }

 private:
  friend class ResidentBuffer;
  struct Set {
    mtl::Owned<mtl::ResidencySet> handle;
    size_t bytes = 0;
  };

  // Both first wait for the queue: changing sets under running kernels has crashed macOS.
  // Add returns the number of the set that took the buffer, and Remove releases the buffer.
  size_t Add(mtl::Buffer* buffer, size_t bytes);
  void Remove(mtl::Owned<mtl::Buffer>& buffer, size_t bytes, size_t set);
  void RequireRoom(size_t bytes);
  void AddSet();
  void RequestAgain();

  std::shared_ptr<KernelQueue> queue_;
  WorkingSetClaim claim_;

  std::mutex mutex_;  // Guards the sets, each of which allows one thread at a time.
  std::vector<Set> sets_;
  std::optional<Ticker> keeper_;
};

// Pages of the host that kernels reach where they lie, through a buffer that is kept resident.
// Making one and destroying it both wait for the queue.
class ResidentBuffer {
 public:
  // The pages must outlive it. Throws kOutOfMemory if the working set has no room, or Metal
  // refuses.
  ResidentBuffer(std::shared_ptr<Residency> residency, std::span<std::byte> pages);
  ResidentBuffer(const ResidentBuffer&) = delete;
  ResidentBuffer& operator=(const ResidentBuffer&) = delete;
  ~ResidentBuffer();

  uint64_t address() const { return address_; }

 private:
  std::shared_ptr<Residency> residency_;
  size_t bytes_;
  mtl::Owned<mtl::Buffer> buffer_;
  uint64_t address_ = 0;
  size_t set_ = 0;
};

}  // namespace deltafin::metal
