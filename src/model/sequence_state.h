#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/backend.h"
#include "format/config/config.h"
#include "model/drafters/draft_cache.h"

namespace deltafin {

// All that a sequence carries from one pass to the next, in a back end's memory. The config and the
// back end must outlive it. Allocate only between passes.
class SequenceState {
 public:
  // An empty sequence.
  SequenceState(const ModelConfig& config, Backend& backend);

  // One of that length, whose parts are still to be written.
  static SequenceState Blank(const ModelConfig& config, Backend& backend, size_t length);

  // A copy that can go its own way. It shares the blocks of the latent cache.
  SequenceState Fork() const;

  // Positions committed.
  size_t length() const { return length_; }
  // Rows that a tentative pass left, to be committed.
  size_t tentative_rows() const { return tentative_rows_; }

  // A pass that fails, or drops the sequence, leaves some layers ahead of the others. Such a state
  // can only be discarded.
  bool is_intact() const { return intact_; }

  // All that it holds: KDA's states, and for each block the positions in use, a row for each layer.
  Rows RecurrentPart() const;
  size_t cache_blocks() const { return blocks_.size(); }
  Rows CachePart(size_t block) const;

  DraftCache& draft_cache() { return draft_cache_; }
  const DraftCache& draft_cache() const { return draft_cache_; }

  // What a state of that length takes in `pool`.
  static size_t Bytes(const ModelConfig& config, const MemoryPool& pool, size_t length);
  // What discarding all of them would free.
  static size_t OwnBytes(std::span<const SequenceState* const> states);
  // What `rows` more would add.
  size_t GrowthBytes(size_t rows) const;
  // And what they take besides while they are tentative.
  size_t TentativeBytes(size_t rows) const;

 private:
  friend class Model;
  friend class KdaLayer;
  friend class MlaLayer;

  // Blocks for `rows` more, which no other state shares.
  void Grow(size_t rows);
  void KeepRoomForTentativeRows(size_t rows);
  // Takes the latent cache of `source` up to `length`. KDA's part is copied layer by layer.
  void ShareCache(const SequenceState& source, size_t length);
  void Advance(size_t rows);

  Rows KdaState(size_t layer) const;
  KdaInputs TentativeInputs(size_t layer) const;
  // The layer's part of each block.
  std::vector<float*> CacheBlocks(size_t layer) const;
  bool SharesLastBlock() const;

  const ModelConfig* config_;
  Backend* backend_;
  size_t length_ = 0;
  bool intact_ = true;
  Buffer kda_;
  std::vector<std::shared_ptr<Buffer>> blocks_;  // Each [MLA layer, position, cache_words].
  DraftCache draft_cache_;
  size_t tentative_rows_ = 0;
  Buffer tentative_inputs_;  // [KDA layer, row, q k v decay beta]
};

}  // namespace deltafin
