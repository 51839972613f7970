#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "compute/gpu/vulkan/block.h"

namespace deltafin::vulkan {

// Where the GPU finds a byte.
struct Place {
  VkBuffer buffer = VK_NULL_HANDLE;
  size_t offset = 0;
  uint64_t address = 0;
};

// Owns the blocks behind a pool, and finds them by the pool's pointers. Any thread may call it.
class BlockMap {
 public:
  void Add(const std::byte* start, std::unique_ptr<Block> block);
  // Null unless a block starts there.
  std::unique_ptr<Block> Take(const std::byte* start);
  // Nothing unless all of the bytes lie in one block.
  std::optional<Place> Find(const void* data, size_t bytes) const;

 private:
  mutable std::mutex mutex_;
  std::map<uintptr_t, std::unique_ptr<Block>> blocks_;
};

}  // namespace deltafin::vulkan
