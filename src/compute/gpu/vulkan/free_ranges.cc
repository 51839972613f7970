#include "compute/gpu/vulkan/free_ranges.h"

#include <iterator>

namespace deltafin::vulkan {

void FreeRanges::AddBlock(uint64_t start) {
  blocks_.insert(start);
  Insert(start, block_bytes_);
}

std::optional<uint64_t> FreeRanges::Take(size_t bytes) {
  const auto found = by_size_.lower_bound({bytes, 0});
  if (found == by_size_.end()) return std::nullopt;
  const auto [size, start] = *found;
  Erase(start, size);
  if (size > bytes) Insert(start + bytes, size - bytes);
  return start;
}

std::optional<uint64_t> FreeRanges::GiveBack(uint64_t start, size_t bytes) {
  const uint64_t end = start + bytes;
  if (const auto next = by_start_.find(end); next != by_start_.end() && !blocks_.contains(end)) {
    bytes += next->second;
    Erase(end, next->second);
  }
  if (const auto after = by_start_.lower_bound(start);
      after != by_start_.begin() && !blocks_.contains(start)) {
    const auto [before, size] = *std::prev(after);
    if (before + size == start) {
      Erase(before, size);
      start = before;
      bytes += size;
    }
  }
  if (bytes < block_bytes_) {
    Insert(start, bytes);
    return std::nullopt;
  }
  blocks_.erase(start);
  return start;
}

void FreeRanges::Insert(uint64_t start, size_t bytes) {
  by_start_.emplace(start, bytes);
  by_size_.emplace(bytes, start);
}

void FreeRanges::Erase(uint64_t start, size_t bytes) {
  by_start_.erase(start);
  by_size_.erase({bytes, start});
}

}  // namespace deltafin::vulkan
