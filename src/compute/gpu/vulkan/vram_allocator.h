#pragma once

#include <memory>

#include "base/memory_pool.h"
#include "compute/gpu/free_ranges.h"
#include "compute/gpu/vulkan/block_map.h"
#include "compute/gpu/vulkan/kernel_queue.h"

namespace deltafin::vulkan {

// Its pointers are the GPU's addresses. Small buffers are packed into shared blocks. Each large one
// gets a block of its own, so that evicting any few experts makes room for any other buffer.
class VramAllocator final : public Allocator {
 public:
  // It keeps its blocks in `blocks`, and holds `ram_share` for as long as it lives.
  VramAllocator(std::shared_ptr<KernelQueue> queue, std::shared_ptr<BlockMap> blocks,
                Buffer ram_share);

  // The size of a shared block. It grows where the driver allows few allocations.
  static size_t SharedBlockBytes(const Adapter& adapter);

  // Throws kOutOfMemory if the driver allows no allocation that large.
  std::byte* Allocate(size_t bytes) override;
  void Free(std::byte* data, size_t bytes) override;
  size_t Footprint(size_t bytes) const override;

 private:
  bool IsPacked(size_t bytes) const;
  std::optional<uint64_t> AddBlock(size_t bytes);

  std::shared_ptr<KernelQueue> queue_;
  std::shared_ptr<BlockMap> blocks_;
  Buffer ram_share_;
  const Adapter& adapter_;
  size_t shared_block_bytes_;
  gpu::FreeRanges free_;
};

}  // namespace deltafin::vulkan
