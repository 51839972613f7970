#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/token.h"
#include "tensor/layer_shapes.h"

namespace deltafin {

// What both drafters have in common: a dense transformer with RoPE.
struct DenseConfig {
  size_t layers = 0;
  size_t hidden = 0;
  size_t mlp_hidden = 0;
  size_t vocab = 0;
  float norm_eps = 0;
  std::vector<float> frequencies;  // RoPE's angle per position, for each pair of values.
};

struct DsparkConfig : DenseConfig {
  static constexpr size_t kBlockRows = 7;

  MlaShape mla;
  size_t query_rank = 0;
  float score_factor = 1;  // YaRN's scale on attention scores.
  size_t target_layers = 0;
  std::vector<size_t> tap_layers;
  TokenId mask_token = 0;
  size_t markov_rank = 0;
};

struct QwenConfig : DenseConfig {
  size_t heads = 0;
  size_t key_heads = 0;
  size_t head_dim = 0;
  bool ties_embedding = false;
};

// Throws kCorrupt, or kUnsupported for any other model or variant, naming `source` and the key.
std::variant<DsparkConfig, QwenConfig> ParseDrafterConfig(std::string_view json_text,
                                                          const std::string& source);

}  // namespace deltafin
