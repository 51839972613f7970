#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/backend.h"
#include "format/config.h"

namespace deltafin {

// All that a sequence carries from one pass to the next, in a back end's memory. The config and the
// back end must outlive it. Allocate only between passes.
class SequenceState {
 public:
  // An empty sequence.
  SequenceState(const ModelConfig& config, Backend& backend);

  // A copy that can go its own way. It shares the blocks of the latent cache.
  SequenceState Fork() const;

  // Positions committed.
  size_t length() const { return length_; }
  // Rows that a tentative pass left, to be committed.
  size_t tentative_rows() const { return tentative_rows_; }

  // What a state of that length takes in `pool`.
  static size_t Bytes(const ModelConfig& config, const MemoryPool& pool, size_t length);
  // What `rows` more would add.
  size_t GrowthBytes(size_t rows) const;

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
  bool intact_ = true;  // A pass that fails leaves some layers ahead of the others.
  Buffer kda_;
  std::vector<std::shared_ptr<Buffer>> blocks_;  // Each [MLA layer, position, cache_dim].
  size_t tentative_rows_ = 0;
  Buffer tentative_inputs_;  // [KDA layer, row, q k v decay beta]
};

}  // namespace deltafin
