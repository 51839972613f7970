#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace deltafin::vulkan {

// The unused addresses in blocks of one size. Blocks may touch, but no range spans two.
class FreeRanges {
 public:
  explicit FreeRanges(size_t block_bytes) : block_bytes_(block_bytes) {}

  void AddBlock(uint64_t start);
  // Cuts from the smallest range that suffices, if any does.
  std::optional<uint64_t> Take(size_t bytes);
  // If that leaves a block unused, this forgets the block and returns its start.
  std::optional<uint64_t> GiveBack(uint64_t start, size_t bytes);

 private:
  void Insert(uint64_t start, size_t bytes);
  void Erase(uint64_t start, size_t bytes);

  size_t block_bytes_;
  std::set<uint64_t> blocks_;
  std::map<uint64_t, size_t> by_start_;
  std::set<std::pair<size_t, uint64_t>> by_size_;
};

}  // namespace deltafin::vulkan
