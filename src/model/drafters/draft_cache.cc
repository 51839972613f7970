#include "model/drafters/draft_cache.h"

#include <algorithm>

#include "base/sizes.h"

namespace deltafin {

size_t DraftCache::GrowthBytes(const Shape& shape, const MemoryPool& pool, size_t first,
                               size_t end) const {
  size_t count = 0;
  for (size_t block = std::min(first / kCacheBlockPositions, blocks_.size());
       block < DivideUp(end, kCacheBlockPositions); ++block) {
    if (block >= blocks_.size() || blocks_[block].use_count() > 1) ++count;
  }
  return count * pool.Footprint(shape.block_bytes());
}

void DraftCache::Prepare(const Shape& shape, Backend& backend, size_t first, size_t end) {
  for (size_t block = std::min(first / kCacheBlockPositions, blocks_.size());
       block < DivideUp(end, kCacheBlockPositions); ++block) {
    if (block < blocks_.size() && blocks_[block].use_count() == 1) continue;
    auto own =
        std::make_shared<Buffer>(backend.pool().Allocate(shape.block_bytes(), "a drafter's cache"));
    if (block < blocks_.size()) {
      backend.Copy(AllOf(*blocks_[block]), AllOf(*own));
      blocks_[block] = std::move(own);
    } else {
      backend.Zero(AllOf(*own));
      blocks_.push_back(std::move(own));
    }
  }
}

void DraftCache::Write(const Shape& shape, Backend& backend, size_t layer, size_t first,
                       Rows rows) const {
  for (size_t row = 0; row < rows.count;) {
    const size_t within = (first + row) % kCacheBlockPositions;
    const size_t count = std::min(kCacheBlockPositions - within, rows.count - row);
    const Rows block =
        Rows::Dense(blocks_[(first + row) / kCacheBlockPositions]->floats(), 0, shape.width);
    backend.Copy(rows.Slice(row, count), block.Slice(layer * kCacheBlockPositions + within, count));
    row += count;
  }
}

DraftCache DraftCache::UpTo(size_t length) const {
  DraftCache copy;
  copy.blocks_.assign(
      blocks_.begin(),
      blocks_.begin() + std::min(blocks_.size(), DivideUp(length, kCacheBlockPositions)));
  return copy;
}

std::vector<const float*> DraftCache::LayerBlocks(const Shape& shape, size_t layer) const {
  std::vector<const float*> starts;
  starts.reserve(blocks_.size());
  for (const auto& block : blocks_)
    starts.push_back(block->floats() + layer * kCacheBlockPositions * shape.width);
  return starts;
}

Rows DraftCache::Part(const Shape& shape, size_t block, size_t length) const {
  const size_t positions = std::min(kCacheBlockPositions, length - block * kCacheBlockPositions);
  return {blocks_[block]->floats(), shape.layers, positions * shape.width,
          kCacheBlockPositions * shape.width};
}

}  // namespace deltafin
