#include "io/disk/read_plan.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/sizes.h"
#include "io/disk/disk.h"

namespace deltafin::io {

size_t TotalBytes(std::span<const Extent> extents) {
  size_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.bytes;
  return bytes;
}

ReadPlan PlanReads(std::span<const Extent> extents) {
  std::vector<size_t> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return std::tie(extents[a].file, extents[a].offset) <
           std::tie(extents[b].file, extents[b].offset);
  });

  ReadPlan plan;
  plan.offsets.resize(extents.size());
  uint64_t blocks_end = 0;
  for (const size_t index : order) {
    const Extent& extent = extents[index];
    const uint64_t start = RoundDown(extent.offset, kBlockBytes);
    if (plan.reads.empty() || plan.reads.back().from.file != extent.file || start > blocks_end) {
      plan.reads.push_back({{extent.file, start, 0}, plan.buffer_bytes});
    }
    BlockRead& read = plan.reads.back();
    const size_t lead = extent.offset - read.from.offset;
    read.from.bytes = std::max(read.from.bytes, lead + extent.bytes);
    plan.offsets[index] = read.buffer_offset + lead;
    plan.buffer_bytes = read.buffer_offset + RoundUp(read.from.bytes, kBlockBytes);
    blocks_end = read.from.offset + RoundUp(read.from.bytes, kBlockBytes);
  }
  return plan;
}

}  // namespace deltafin::io
