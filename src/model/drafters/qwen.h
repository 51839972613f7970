#pragma once

#include <memory>
#include <span>
#include <vector>

#include "format/config/drafter_config.h"
#include "model/arena.h"
#include "model/dense_weights.h"
#include "model/drafters/draft_cache.h"

namespace deltafin {

// Qwen3, with the cache of one text. It is used between K3's passes. Its weights load when they are
// first needed.
class Qwen {
 public:
  // Throws if the files do not fit the config. The back end must outlive it.
  Qwen(QwenConfig config, const std::shared_ptr<const ModelFiles>& files, Backend& backend);

  const QwenConfig& config() const { return config_; }

  // What a text of that length would allocate, and hold.
  size_t BytesToRun(size_t length) const;
  size_t staging_bytes() const { return weights_.staging_bytes(); }
  size_t held_bytes() const;
  // Returns whether it held any.
  bool Unload();

  // The logits after the text. What that shares with the last one is not computed again.
  std::vector<float> NextLogits(std::span<const TokenId> text);
  uint64_t computed_rows() const { return computed_rows_; }

 private:
  struct Space {
    Rows sum, cos_sin, queries, keys, values, wide_queries, entries, attended, logits;
    DenseMlp mlp;
  };

  Space LayOut(Arena& arena) const;
  size_t SpaceBytes() const;
  void RunRows(std::span<const TokenId> tokens);
  void Attend(size_t layer, size_t rows);

  QwenConfig config_;
  DraftCache::Shape cache_shape_;  // A layer for each key head of each layer.
  Backend& backend_;
  DenseWeights weights_;
  Buffer space_memory_;
  Space space_;
  DraftCache cache_;
  std::vector<TokenId> cached_;
  uint64_t computed_rows_ = 0;
};

}  // namespace deltafin
