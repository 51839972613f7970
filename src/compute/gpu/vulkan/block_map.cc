#include "compute/gpu/vulkan/block_map.h"

#include <iterator>

namespace deltafin::vulkan {

void BlockMap::Add(const std::byte* start, std::unique_ptr<Block> block) {
  const std::scoped_lock lock(mutex_);
  blocks_.emplace(reinterpret_cast<uintptr_t>(start), std::move(block));
}

std::unique_ptr<Block> BlockMap::Take(const std::byte* start) {
  const std::scoped_lock lock(mutex_);
  auto node = blocks_.extract(reinterpret_cast<uintptr_t>(start));
  return node ? std::move(node.mapped()) : nullptr;
}

std::optional<Place> BlockMap::Find(const void* data, size_t bytes) const {
  const auto first = reinterpret_cast<uintptr_t>(data);
  const std::scoped_lock lock(mutex_);
  const auto after = blocks_.upper_bound(first);
  if (after == blocks_.begin()) return std::nullopt;
  const auto& [start, block] = *std::prev(after);
  const size_t offset = first - start;
  if (offset + bytes > block->size()) return std::nullopt;
  return Place{block->buffer(), offset, block->address() + offset};
}

}  // namespace deltafin::vulkan
