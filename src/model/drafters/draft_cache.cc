#include "model/drafters/draft_cache.h"

#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

size_t FirstBlockSeenFrom(size_t position, size_t window) {
  return window > 0 && position >= window ? (position + 1 - window) / kCacheBlockPositions : 0;
}

}  // namespace

size_t DraftCache::FirstToOwn(const Shape& shape, size_t first) const {
  return std::clamp(end_block(), FirstBlockSeenFrom(first, shape.window),
                    first / kCacheBlockPositions);
}

void DraftCache::DropBefore(size_t block) {
  DELTAFIN_ASSERT(block >= first_block_);
  blocks_.erase(blocks_.begin(), blocks_.begin() + (std::min(block, end_block()) - first_block_));
  first_block_ = block;
}

size_t DraftCache::GrowthBytes(const Shape& shape, const MemoryPool& pool, size_t first,
                               size_t end) const {
  size_t count = 0;
  for (size_t block = FirstToOwn(shape, first); block < DivideUp(end, kCacheBlockPositions);
       ++block) {
    if (block >= end_block() || blocks_[block - first_block_].use_count() > 1) ++count;
  }
  return count * pool.Footprint(shape.block_bytes());
}

void DraftCache::Prepare(const Shape& shape, Backend& backend, size_t first, size_t end) {
  window_ = shape.window;
  DropBefore(FirstBlockSeenFrom(first, window_));
  for (size_t block = FirstToOwn(shape, first); block < DivideUp(end, kCacheBlockPositions);
       ++block) {
    const size_t index = block - first_block_;
    if (index < blocks_.size() && blocks_[index].use_count() == 1) continue;
    auto own =
        std::make_shared<Buffer>(backend.pool().Allocate(shape.block_bytes(), "a drafter's cache"));
    if (index < blocks_.size()) {
      backend.Copy(AllOf(*blocks_[index]), AllOf(*own));
      blocks_[index] = std::move(own);
    } else {
      backend.Zero(AllOf(*own));
      blocks_.push_back(std::move(own));
    }
  }
  if (first > prepared_end_) SetFirstKnown(first);
  prepared_end_ = end;
}

void DraftCache::Write(const Shape& shape, Backend& backend, size_t layer, size_t first,
                       Rows rows) const {
  for (size_t row = 0; row < rows.count;) {
    const size_t within = (first + row) % kCacheBlockPositions;
    const size_t count = std::min(kCacheBlockPositions - within, rows.count - row);
    const Rows block = Rows::Dense(
        blocks_[(first + row) / kCacheBlockPositions - first_block_]->floats(), 0, shape.width);
    backend.Copy(rows.Slice(row, count), block.Slice(layer * kCacheBlockPositions + within, count));
    row += count;
  }
}

DraftCache DraftCache::UpTo(size_t length) const {
  DraftCache copy = *this;
  copy.prepared_end_ = std::min(prepared_end_, length);
  copy.DropBefore(FirstBlockSeenFrom(length, window_));
  copy.blocks_.resize(std::min(copy.end_block(), DivideUp(length, kCacheBlockPositions)) -
                      copy.first_block_);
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
  return {blocks_[block - first_block_]->floats(), shape.layers, positions * shape.width,
          kCacheBlockPositions * shape.width};
}

}  // namespace deltafin
