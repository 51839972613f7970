#pragma once

#include <memory>
#include <span>
#include <vector>

#include "format/config/drafter_config.h"
#include "model/arena.h"
#include "model/dense_weights.h"
#include "model/drafters/draft_cache.h"
#include "model/model_ends.h"

namespace deltafin {

// DSpark reads K3's hidden states in place of the past tokens, and drafts a block in one pass. It
// is used between K3's passes. Its weights load when they are first needed.
class Dspark {
 public:
  static constexpr size_t kBlockRows = DsparkConfig::kBlockRows;

  struct Block {
    std::vector<TokenId> tokens;
    std::vector<float> confidence_logits;  // That each is accepted, if all before it are.
    std::vector<float> logits;             // [tokens, vocab]
  };

  // Throws if the files do not fit the config. The back end must outlive it.
  Dspark(DsparkConfig config, const std::shared_ptr<const ModelFiles>& files, Backend& backend);

  const DsparkConfig& config() const { return config_; }
  const DraftCache::Shape& cache_shape() const { return cache_shape_; }

  // What the next call would allocate for weights and activations, and hold.
  size_t BytesToObserve() const;
  size_t BytesToDraft() const;
  size_t staging_bytes() const { return std::max(context_.staging_bytes(), body_.staging_bytes()); }
  // What it holds that only drafting needs, which is nine tenths of all.
  size_t held_body_bytes() const { return body_.is_loaded() ? body_.bytes() : 0; }
  // Both return whether they held any.
  bool UnloadBody();
  bool UnloadAll();

  // Notes positions from `first`. `taps` has [rows, hidden] for each tap layer.
  void Observe(std::span<const std::span<const float>> taps, size_t first, DraftCache& cache);
  // Guesses up to `most` of what follows `anchor`, which is at `position`.
  Block Draft(TokenId anchor, size_t position, size_t most, DraftCache& cache, ModelEnds& ends);

 private:
  struct Space {
    Rows taps, context, entries, cos_sin;
    Rows sum, low_rank, queries, absorbed, attended, heads, markov, logits, markov_logits;
    DenseMlp mlp;
  };

  Space LayOut(Arena& arena) const;
  size_t SpaceBytes() const;
  void LoadContext();
  void WriteEntries(size_t layer, Rows x, size_t first, const DraftCache& cache);
  void RunLayer(size_t layer, size_t position, const DraftCache& cache);
  Block ReadOut(TokenId anchor, size_t most);

  DsparkConfig config_;
  MlaShape mla_;  // With its values padded to a whole step.
  DraftCache::Shape cache_shape_;
  Backend& backend_;
  DenseWeights context_, body_;
  std::vector<float> confidence_;  // The head's weights, and then its bias.
  Buffer space_memory_;
  Space space_;
};

}  // namespace deltafin
