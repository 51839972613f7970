#pragma once

#include <memory>
#include <span>
#include <vector>

#include "format/config/drafter_config.h"
#include "model/arena.h"
#include "model/dense_weights.h"
#include "model/drafters/draft_cache.h"

namespace deltafin {

// Qwen3, with the KV cache of one text. Used between K3's passes; its weights load on first use.
class Qwen {
 public:
  // Throws if the files do not fit the config. The back end must outlive the drafter.
  Qwen(QwenConfig config, const std::shared_ptr<const ModelFiles>& files, Backend& backend);

  const QwenConfig& config() const { return config_; }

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
  struct Workspace {
    Rows sum;           // [rows, hidden]: the residual stream.
    Rows cos_sin;       // [rows, head_dim]
    Rows queries;       // [rows, heads, head_dim]
    Rows keys, values;  // [rows, key_heads, head_dim]
    Rows wide_queries;  // [rows, heads, 2 * head_dim]: zeros, then the query.
    Rows entries;       // [rows, key_heads, 2 * head_dim]: the value, then the key.
    Rows attended;      // [rows, heads, head_dim]
    Rows logits;        // [1, vocab]
    DenseMlp mlp;
  };

  Workspace LayOut(Arena& arena) const;
  size_t WorkspaceBytes() const;
  void RunRows(std::span<const TokenId> tokens);
  void Attend(size_t layer, size_t rows);

  QwenConfig config_;
  DraftCache::Shape cache_shape_;  // A layer for each key head of each layer.
  Backend& backend_;
  DenseWeights weights_;
  Buffer space_memory_;
  Workspace space_;
  DraftCache cache_;
  std::vector<TokenId> cached_;
  uint64_t computed_rows_ = 0;
};

}  // namespace deltafin
