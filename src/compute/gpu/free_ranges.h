#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace deltafin::gpu {

// The unused addresses in blocks of memory. Blocks may touch, but no range spans two.
class FreeRanges {
 public:
  struct Range {
    uint64_t start = 0;
    size_t bytes = 0;
    bool operator==(const Range&) const = default;
  };

  void AddBlock(Range block);
  // Cuts from the smallest range that suffices, if any does.
  std::optional<uint64_t> Take(size_t bytes);
  // If that leaves a block unused, this forgets the block and returns its start.
  std::optional<uint64_t> GiveBack(uint64_t start, size_t bytes);
  // Forgets the unused ranges of the block that starts there. Each run of taken addresses between
  // them becomes a block, and those are returned in order.
  std::vector<Range> Split(uint64_t start);

 private:
  void Insert(uint64_t start, size_t bytes);
  void Erase(uint64_t start, size_t bytes);

  std::map<uint64_t, size_t> blocks_;
  std::map<uint64_t, size_t> by_start_;
  std::set<std::pair<size_t, uint64_t>> by_size_;
};

}  // namespace deltafin::gpu
