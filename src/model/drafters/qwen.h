#pragma once

#include <memory>
#include <span>
#include <vector>

#include "format/config/drafter_config.h"
#include "model/arena.h"
#include "model/dense_weights.h"
#include "model/drafters/layer_stack.h"

namespace deltafin {

// Qwen3, with the KV cache of one text. Used between K3's passes; its weights load on first use.
class Qwen {
 public:
  // Throws if the files do not fit the config. The back end must outlive the drafter.
  Qwen(QwenConfig config, const std::shared_ptr<const ModelFiles>& files, Backend& backend);

  const QwenConfig& config() const { return config_; }
  const DraftCache::Shape& cache_shape() const { return layers_->cache_shape(); }

  // The bytes that NextLogits would allocate and keep for a text of `length` tokens.
  size_t BytesToRun(size_t length) const;
  size_t staging_bytes() const { return weights_.staging_bytes(); }
  size_t held_bytes() const;
  // Returns whether it freed anything.
  bool Unload();

  // The next token's logits. A prefix shared with the previous text comes from the KV cache.
  std::vector<float> NextLogits(std::span<const TokenId> text);
  uint64_t computed_rows() const { return computed_rows_; }

 private:
  void LayOut(Arena& arena);
  void RunRows(std::span<const TokenId> tokens);

  QwenConfig config_;
  Backend& backend_;
  std::unique_ptr<LayerStack> layers_;
  DenseWeights weights_;
  size_t workspace_bytes_ = 0;
  Buffer workspace_;
  Rows sum_;     // [rows, hidden]: the residual stream.
  Rows logits_;  // [1, vocab]
  DraftCache cache_;
  std::vector<TokenId> cached_;
  uint64_t computed_rows_ = 0;
};

}  // namespace deltafin
