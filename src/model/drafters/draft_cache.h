#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/backend.h"

namespace deltafin {

// A drafter's KV cache for one sequence, in copy-on-write blocks. It only affects drafts, never the
// output, so it may have gaps, which are zeros, and may be dropped at any time.
class DraftCache {
 public:
  struct Shape {
    size_t layers = 0;  // 0 if no drafter keeps a cache.
    size_t width = 0;
    uint64_t fingerprint = 0;  // Identifies the drafter's weights.

    size_t block_bytes() const { return layers * kCacheBlockPositions * width * sizeof(float); }
  };

  // The most that Prepare would allocate.
  size_t GrowthBytes(const Shape& shape, const MemoryPool& pool, size_t first, size_t end) const;
  // Allocates blocks up to position `end`, and unshares those from position `first` on.
  void Prepare(const Shape& shape, Backend& backend, size_t first, size_t end);
  // Stores `rows` at consecutive positions from `first`, which must be prepared.
  void Write(const Shape& shape, Backend& backend, size_t layer, size_t first, Rows rows) const;

  // A copy that shares the blocks of the first `length` positions.
  DraftCache UpTo(size_t length) const;

  std::vector<const float*> LayerBlocks(const Shape& shape, size_t layer) const;
  // The part of a block that the first `length` positions fill, as [layers, positions * width].
  Rows Part(const Shape& shape, size_t block, size_t length) const;
  std::span<const std::shared_ptr<Buffer>> blocks() const { return blocks_; }

 private:
  std::vector<std::shared_ptr<Buffer>> blocks_;  // Each [layer, position, width].
};

}  // namespace deltafin
