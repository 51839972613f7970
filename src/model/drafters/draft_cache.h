#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/backend.h"

namespace deltafin {

// A drafter's KV cache for one sequence, in copy-on-write blocks. It only affects drafts, never the
// output, so it may have gaps, which are zeros, and may be dropped at any time. If attention has a
// window, the cache lets go of the blocks before it, and notes where its last gap ends.
class DraftCache {
 public:
  struct Shape {
    size_t layers = 0;  // 0 if no drafter keeps a cache.
    size_t width = 0;
    uint64_t fingerprint = 0;  // Identifies the drafter's weights.
    size_t window = 0;         // The positions that a row sees, its own among them. 0 for all.

    size_t block_bytes() const { return layers * kCacheBlockPositions * width * sizeof(float); }
  };

  // The most that Prepare would allocate.
  size_t GrowthBytes(const Shape& shape, const MemoryPool& pool, size_t first, size_t end) const;
  // Allocates blocks up to position `end`, unshares those from position `first` on, and frees those
  // that no row from `first` on sees. With a window, `first` must not go back.
  void Prepare(const Shape& shape, Backend& backend, size_t first, size_t end);
  // Stores `rows` at consecutive positions from `first`, which must be prepared.
  void Write(const Shape& shape, Backend& backend, size_t layer, size_t first, Rows rows) const;

  // A copy that shares the blocks of the first `length` positions, or those that later rows see.
  DraftCache UpTo(size_t length) const;

  // With a window, the first position after the last gap. Otherwise 0.
  size_t first_known() const { return first_known_; }
  // For a cache whose parts were filled directly.
  void SetFirstKnown(size_t position) { first_known_ = window_ > 0 ? position : 0; }

  // The number of the first of blocks() and of LayerBlocks.
  size_t first_block() const { return first_block_; }
  std::vector<const float*> LayerBlocks(const Shape& shape, size_t layer) const;
  // The part of a block that the first `length` positions fill, as [layers, positions * width].
  Rows Part(const Shape& shape, size_t block, size_t length) const;
  std::span<const std::shared_ptr<Buffer>> blocks() const { return blocks_; }

 private:
  size_t end_block() const { return first_block_ + blocks_.size(); }
  // The first block that Prepare may have to allocate.
  size_t FirstToOwn(const Shape& shape, size_t first) const;
  void DropBefore(size_t block);

  size_t window_ = 0;
  size_t first_known_ = 0;
  size_t prepared_end_ = 0;
  size_t first_block_ = 0;
  std::vector<std::shared_ptr<Buffer>> blocks_;  // Each [layer, position, width].
};

}  // namespace deltafin
