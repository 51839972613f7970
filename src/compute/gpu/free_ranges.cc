#include "compute/gpu/free_ranges.h"

#include <iterator>

namespace deltafin::gpu {

void FreeRanges::AddBlock(Range block) {
  blocks_.emplace(block.start, block.bytes);
  Insert(block.start, block.bytes);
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
  if (const auto block = blocks_.find(start); block == blocks_.end() || bytes < block->second) {
    Insert(start, bytes);
    return std::nullopt;
  }
  blocks_.erase(start);
  return start;
}

std::vector<FreeRanges::Range> FreeRanges::Split(uint64_t start) {
  const uint64_t end = start + blocks_.extract(start).mapped();
  std::vector<Range> runs;
  while (start < end) {
    const auto next = by_start_.lower_bound(start);
    const bool is_inside = next != by_start_.end() && next->first < end;
    const Range unused = is_inside ? Range{next->first, next->second} : Range{end, 0};
    if (is_inside) Erase(unused.start, unused.bytes);
    if (unused.start > start) runs.push_back({start, unused.start - start});
    start = unused.start + unused.bytes;
  }
  for (const Range& run : runs) blocks_.emplace(run.start, run.bytes);
  return runs;
}

void FreeRanges::Insert(uint64_t start, size_t bytes) {
  by_start_.emplace(start, bytes);
  by_size_.emplace(bytes, start);
}

void FreeRanges::Erase(uint64_t start, size_t bytes) {
  by_start_.erase(start);
  by_size_.erase({bytes, start});
}

}  // namespace deltafin::gpu
