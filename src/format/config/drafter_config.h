#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/token.h"
#include "format/config/config.h"
#include "tensor/layer_shapes.h"

namespace deltafin {

// Latent attention with no mask, as in K3's DSpark.
struct MlaConfig {
  MlaShape shape;
  size_t query_rank = 0;
  float score_factor = 1;  // YaRN's scale on attention scores.
};

// Causal grouped-query attention, as in Qwen3 and in K3.1's DSpark.
struct GqaConfig {
  size_t heads = 0;
  size_t key_heads = 0;
  size_t head_dim = 0;
  size_t window = 0;  // The positions that a row sees, its own among them. 0 for all.
};

// What all drafters have in common: a dense transformer with RoPE.
struct DenseConfig {
  size_t layers = 0;
  size_t hidden = 0;
  size_t mlp_hidden = 0;
  size_t vocab = 0;
  float norm_eps = 0;
  std::vector<float> frequencies;  // RoPE's angle per position, for each pair of values.
  std::variant<MlaConfig, GqaConfig> attention;

  // The widest input of a layer's matrices.
  size_t WidestInput() const;
};

struct DsparkConfig : DenseConfig {
  static constexpr size_t kBlockRows = 7;

  size_t block_rows = kBlockRows;       // The most tokens that it drafts, at most kBlockRows.
  std::optional<size_t> target_layers;  // Not every config says how many its model has.
  std::vector<size_t> tap_layers;       // Counted from 0, ascending.
  TokenId mask_token = 0;
  size_t markov_rank = 0;
  // The confidence head reads so many values: a row, and perhaps the previous token's Markov
  // embedding. 0 if there is no such head.
  size_t confidence_inputs = 0;
};

struct QwenConfig : DenseConfig {
  bool ties_embedding = false;
};

// Throws kCorrupt, or kUnsupported for any other model or variant, naming `source` and the key.
std::variant<DsparkConfig, QwenConfig> ParseDrafterConfig(std::string_view json_text,
                                                          const std::string& source);

// The model that a DSpark was made for, even one of a variant that ParseDrafterConfig refuses.
// Nothing for any other config: Qwen serves every model. `repository` is the drafter's name on the
// hub, if that is known. Throws kCorrupt unless the text is a JSON object.
std::optional<ModelFamily> TargetOfDrafter(std::string_view json_text, const std::string& source,
                                           std::string_view repository = {});

}  // namespace deltafin
