#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace deltafin::io {

struct Extent {
  size_t file = 0;
  uint64_t offset = 0;
  size_t bytes = 0;
};

size_t TotalBytes(std::span<const Extent> extents);

struct FilePosition {
  size_t file = 0;
  uint64_t offset = 0;
};

// Whole blocks of a file, of which the last may be cut short by the file's end.
struct BlockRead {
  Extent from;  // Starts on a block, and ends with the last byte that is needed.
  size_t buffer_offset = 0;
  std::vector<FilePosition> copies;  // Where other drives hold the same bytes.
  std::optional<uint64_t> checksum;  // Covers exactly `from.bytes`.
};

// The reads that bring some extents into one block-aligned buffer.
struct ReadPlan {
  std::vector<BlockRead> reads;
  std::vector<size_t> offsets;  // Each extent's offset in the buffer.
  size_t buffer_bytes = 0;
};

// Widens the extents to blocks, and merges those that then touch.
ReadPlan PlanReads(std::span<const Extent> extents);

}  // namespace deltafin::io
