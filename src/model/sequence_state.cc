#include "model/sequence_state.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

size_t KdaValues(const ModelConfig& config) {
  return config.CountLayers(AttentionKind::kKda) * config.kda.state_values();
}

size_t LayerBlockValues(const ModelConfig& config) {
  return kCacheBlockPositions * config.mla.cache_words();
}

size_t BlockBytes(const ModelConfig& config) {
  return config.CountLayers(AttentionKind::kMla) * LayerBlockValues(config) * sizeof(float);
}

size_t BlocksFor(const ModelConfig& config, size_t length) {
  return BlockBytes(config) > 0 ? DivideUp(length, kCacheBlockPositions) : 0;
}

size_t TentativeRowValues(const KdaShape& shape) {
  return 4 * shape.width() + RoundUp(shape.heads, kWidthStep);
}

}  // namespace

SequenceState::SequenceState(const ModelConfig& config, Backend& backend)
    : config_(&config), backend_(&backend) {
  if (KdaValues(config) == 0) return;
  kda_ = backend.pool().Allocate(KdaValues(config) * sizeof(float), "a sequence's state");
  backend.Zero(AllOf(kda_));
}

SequenceState SequenceState::Blank(const ModelConfig& config, Backend& backend, size_t length) {
  SequenceState state(config, backend);
  state.Grow(length);
  state.length_ = length;
  return state;
}

SequenceState SequenceState::Fork() const {
  DELTAFIN_ASSERT(intact_ && tentative_rows_ == 0);
  SequenceState copy(*config_, *backend_);
  if (kda_) backend_->Copy(AllOf(kda_), AllOf(copy.kda_));
  copy.ShareCache(*this, length_);
  copy.draft_cache_ = draft_cache_.UpTo(length_);
  return copy;
}

size_t SequenceState::Bytes(const ModelConfig& config, const MemoryPool& pool, size_t length) {
  return (KdaValues(config) > 0 ? pool.Footprint(KdaValues(config) * sizeof(float)) : 0) +
         BlocksFor(config, length) * pool.Footprint(BlockBytes(config));
}

size_t SequenceState::OwnBytes(std::span<const SequenceState* const> states) {
  size_t bytes = 0;
  std::unordered_map<const Buffer*, long> holders;
  for (const SequenceState* state : states) {
    const MemoryPool& pool = state->backend_->pool();
    bytes += Bytes(*state->config_, pool, 0);
    for (const auto blocks : {std::span(state->blocks_), state->draft_cache_.blocks()}) {
      for (const std::shared_ptr<Buffer>& block : blocks) {
        if (++holders[block.get()] == block.use_count()) bytes += pool.Footprint(block->size());
      }
    }
  }
  return bytes;
}

Rows SequenceState::RecurrentPart() const { return AllOf(kda_); }

Rows SequenceState::CachePart(size_t block) const {
  const size_t positions = std::min(kCacheBlockPositions, length_ - block * kCacheBlockPositions);
  return {blocks_[block]->floats(), config_->CountLayers(AttentionKind::kMla),
          positions * config_->mla.cache_words(), LayerBlockValues(*config_)};
}

size_t SequenceState::GrowthBytes(size_t rows) const {
  const size_t blocks = BlocksFor(*config_, length_ + rows) - BlocksFor(*config_, length_) +
                        (SharesLastBlock() ? 1 : 0);
  return blocks * backend_->pool().Footprint(BlockBytes(*config_));
}

void SequenceState::Grow(size_t rows) {
  const auto new_block = [&] {
    return std::make_shared<Buffer>(
        backend_->pool().Allocate(BlockBytes(*config_), "the attention cache"));
  };
  if (SharesLastBlock()) {
    std::shared_ptr<Buffer>& shared = blocks_[length_ / kCacheBlockPositions];
    std::shared_ptr<Buffer> own = new_block();
    backend_->Copy(AllOf(*shared), AllOf(*own));
    shared = std::move(own);
  }
  while (blocks_.size() < BlocksFor(*config_, length_ + rows)) blocks_.push_back(new_block());
}

size_t SequenceState::TentativeBytes(size_t rows) const {
  return backend_->pool().Footprint(config_->CountLayers(AttentionKind::kKda) * rows *
                                    TentativeRowValues(config_->kda) * sizeof(float));
}

void SequenceState::KeepRoomForTentativeRows(size_t rows) {
  tentative_inputs_ = backend_->pool().Allocate(TentativeBytes(rows), "tentative rows");
}

void SequenceState::ShareCache(const SequenceState& source, size_t length) {
  length_ = length;
  blocks_.assign(source.blocks_.begin(), source.blocks_.begin() + BlocksFor(*config_, length));
}

void SequenceState::Advance(size_t rows) {
  length_ += rows;
  tentative_rows_ = 0;
  tentative_inputs_ = {};
  blocks_.resize(BlocksFor(*config_, length_));
}

Rows SequenceState::KdaState(size_t layer) const {
  const size_t values = config_->kda.state_values();
  return Rows::Dense(kda_.floats(), 0, values)
      .Slice(config_->CountLayers(AttentionKind::kKda, layer), 1);
}

KdaInputs SequenceState::TentativeInputs(size_t layer) const {
  const size_t width = config_->kda.width();
  const Rows rows = Rows::Dense(tentative_inputs_.floats(), 0, TentativeRowValues(config_->kda))
                        .Slice(config_->CountLayers(AttentionKind::kKda, layer) * tentative_rows_,
                               tentative_rows_);
  return {rows.Columns(0, width), rows.Columns(width, width), rows.Columns(2 * width, width),
          rows.Columns(3 * width, width), rows.Columns(4 * width, config_->kda.heads)};
}

std::vector<float*> SequenceState::CacheBlocks(size_t layer) const {
  const size_t offset =
      config_->CountLayers(AttentionKind::kMla, layer) * LayerBlockValues(*config_);
  std::vector<float*> blocks;
  blocks.reserve(blocks_.size());
  for (const auto& block : blocks_) blocks.push_back(block->floats() + offset);
  return blocks;
}

bool SequenceState::SharesLastBlock() const {
  return !blocks_.empty() && length_ % kCacheBlockPositions != 0 &&
         blocks_[length_ / kCacheBlockPositions].use_count() > 1;
}

}  // namespace deltafin
