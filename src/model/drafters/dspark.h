#pragma once

#include <memory>
#include <span>
#include <vector>

#include "format/config/drafter_config.h"
#include "model/arena.h"
#include "model/dense_weights.h"
#include "model/drafters/layer_stack.h"
#include "model/model_ends.h"

namespace deltafin {

// DSpark reads its model's hidden states in place of the past tokens, and drafts a block in one
// pass. It is used between the model's passes. Its weights load when they are first needed.
class Dspark {
 public:
  static constexpr size_t kBlockRows = DsparkConfig::kBlockRows;

  struct Block {
    std::vector<TokenId> tokens;
    std::vector<float> confidence_logits;  // For each token's acceptance, given all before it.
    std::vector<float> logits;             // [tokens, vocab]
  };

  // Throws if the files do not fit the config. The back end must outlive the drafter.
  Dspark(DsparkConfig config, const std::shared_ptr<const ModelFiles>& files, Backend& backend);

  const DsparkConfig& config() const { return config_; }
  const DraftCache::Shape& cache_shape() const { return cache_shape_; }

  // The bytes of weights and activations that the next Observe or Draft would allocate and keep.
  size_t BytesToObserve() const;
  size_t BytesToDraft() const;
  size_t staging_bytes() const { return std::max(context_.staging_bytes(), body_.staging_bytes()); }
  // The loaded weights that only Draft needs, which are most of them.
  size_t held_body_bytes() const { return body_.is_loaded() ? body_.bytes() : 0; }
  // Both return whether they freed anything.
  bool UnloadBody();
  bool UnloadAll();

  // Fills the cache from position `first`. `taps` has [rows, hidden] for each tap layer.
  void Observe(std::span<const std::span<const float>> taps, size_t first, DraftCache& cache);
  // Drafts from 1 to `most` tokens after `anchor`, the token at `position`.
  Block Draft(TokenId anchor, size_t position, size_t most, DraftCache& cache, ModelEnds& ends);

 private:
  struct Workspace {
    Rows taps;                   // [observed rows, tap layers * hidden]
    Rows context;                // [observed rows, hidden]
    Rows sum;                    // [block, hidden]: the residual stream.
    Rows markov;                 // [1, markov_rank]
    Rows logits, markov_logits;  // [block, vocab], [1, vocab]
  };

  void LayOut(Arena& arena);
  void LoadContext();
  Block ReadOut(TokenId anchor, size_t most);
  float ReadConfidence(size_t row, std::span<const float> previous);

  DsparkConfig config_;
  Backend& backend_;
  std::unique_ptr<LayerStack> layers_;
  DraftCache::Shape cache_shape_;
  DenseWeights context_, body_;
  std::vector<float> confidence_;  // The head's weights, and then its bias. Empty without one.
  size_t workspace_bytes_ = 0;
  Buffer space_memory_;
  Workspace space_;
};

}  // namespace deltafin
