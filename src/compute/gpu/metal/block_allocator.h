#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/memory_pool.h"
#include "compute/gpu/free_ranges.h"
#include "compute/gpu/metal/residency.h"

namespace deltafin::metal {

// The RAM of a Mac, cut from a few large blocks. Each block becomes one no-copy buffer when a
// kernel first needs it, so drives read straight into what the GPU computes from.
//
// A buffer is resident as a whole, and caches give way by their coldest entries, which lie
// anywhere. So when the gaps in the blocks are needed, for a large allocation or by a lower
// ceiling, they are unmapped, and each run between them becomes a block. No byte moves, but its GPU
// address changes.
class BlockAllocator final : public Allocator {
 public:
  explicit BlockAllocator(std::shared_ptr<Residency> residency);
  ~BlockAllocator() override;

  // Throws kOutOfMemory if Metal allows no buffer that large.
  std::byte* Allocate(size_t bytes) override;
  void Free(std::byte* data, size_t bytes) override;
  size_t Footprint(size_t bytes) const override;
  void SetCeiling(size_t bytes) noexcept override;

  // As Gpu::AddressOf. It throws as ResidentBuffer does.
  uint64_t AddressOf(const void* data);

 private:
  struct Block {
    std::span<std::byte> pages;
    size_t unused_bytes = 0;
    std::unique_ptr<ResidentBuffer> buffer;
  };

  Block& BlockOf(const void* data);
  size_t ChooseBlockBytes(size_t wanted_bytes) const;
  // Unmaps gaps until the blocks hold no more than that, or have none.
  void ShrinkTo(size_t bytes);
  // Returns the blocks that are left of it.
  std::vector<gpu::FreeRanges::Range> UnmapGaps(std::span<std::byte> pages);
  void WireAgain(std::span<const gpu::FreeRanges::Range> runs);

  std::shared_ptr<Residency> residency_;
  std::map<const std::byte*, Block> blocks_;
  gpu::FreeRanges gaps_;
  size_t held_bytes_ = 0;
  size_t ceiling_bytes_ = SIZE_MAX;
};

}  // namespace deltafin::metal
