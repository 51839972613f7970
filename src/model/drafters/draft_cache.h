#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/backend.h"

namespace deltafin {

// What a drafter has noted about a sequence's positions, in blocks that copies share. It only ever
// affects guesses, so it may have gaps, which are zeros, and may be dropped at any time.
class DraftCache {
 public:
  struct Shape {
    size_t layers = 0;  // 0 if no drafter keeps any.
    size_t width = 0;
    uint64_t fingerprint = 0;  // Of the drafter.

    size_t block_bytes() const { return layers * kCacheBlockPositions * width * sizeof(float); }
  };

  // The most that Prepare would allocate.
  size_t GrowthBytes(const Shape& shape, const MemoryPool& pool, size_t first, size_t end) const;
  // Gives it blocks up to position `end`, of which those from position `first` are its own.
  void Prepare(const Shape& shape, Backend& backend, size_t first, size_t end);
  // The rows, for consecutive positions, must be prepared.
  void Write(const Shape& shape, Backend& backend, size_t layer, size_t first, Rows rows) const;

  // A copy for a sequence of that length.
  DraftCache UpTo(size_t length) const;

  std::vector<const float*> LayerBlocks(const Shape& shape, size_t layer) const;
  // What a sequence of that length uses of a block, a row for each layer.
  Rows Part(const Shape& shape, size_t block, size_t length) const;
  std::span<const std::shared_ptr<Buffer>> blocks() const { return blocks_; }

 private:
  std::vector<std::shared_ptr<Buffer>> blocks_;  // Each [layer, position, width].
};

}  // namespace deltafin
