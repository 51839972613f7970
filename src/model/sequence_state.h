#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/backend.h"
#include "format/config/config.h"
#include "model/drafters/draft_cache.h"

namespace deltafin {

// All that a sequence carries from one pass to the next: its KV cache, and KDA's recurrent states.
// They lie in the back end's memory. The config and the back end must outlive it. Create, copy and
// grow it only between passes.
class SequenceState {
 public:
  // An empty sequence.
  SequenceState(const ModelConfig& config, Backend& backend);

  // A state of that length, whose parts are still to be written.
  static SequenceState Blank(const ModelConfig& config, Backend& backend, size_t length);

  // An independent copy. It shares the KV cache's blocks until either one writes to them.
  SequenceState Fork() const;

  // Positions committed.
  size_t length() const { return length_; }
  // Rows that a tentative pass left, to be committed.
  size_t tentative_rows() const { return tentative_rows_; }

  // A pass that fails, or drops the sequence, leaves some layers ahead of the others. Such a state
  // can only be discarded.
  bool is_intact() const { return intact_; }

  // The state's memory, for saving and restoring: KDA's states, and for each block of the KV cache
  // the positions in use, with a row for each layer.
  Rows RecurrentPart() const;
  size_t cache_blocks() const { return blocks_.size(); }
  Rows CachePart(size_t block) const;

  DraftCache& draft_cache() { return draft_cache_; }
  const DraftCache& draft_cache() const { return draft_cache_; }

  // What a state of that length takes in `pool`.
  static size_t Bytes(const ModelConfig& config, const MemoryPool& pool, size_t length);
  // The bytes that discarding all of `states` would free.
  static size_t OwnBytes(std::span<const SequenceState* const> states);
  // The bytes that `rows` more positions would add.
  size_t GrowthBytes(size_t rows) const;
  // The further bytes that `rows` take while they are tentative.
  size_t TentativeBytes(size_t rows) const;

 private:
  friend class Model;
  friend class KdaLayer;
  friend class MlaLayer;

  // Adds blocks for `rows` more positions, which no other state shares.
  void Grow(size_t rows);
  void KeepRoomForTentativeRows(size_t rows);
  // Shares the KV cache of `source` up to `length`. KDA's part is copied layer by layer.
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
