#include "format/config/drafter_config.h"

#include <cmath>
#include <numbers>

#include "base/portable_math.h"
#include "format/config/config_section.h"

namespace deltafin {
namespace {

DenseConfig ReadDense(const Section& root) {
  root.RequireIfPresent("hidden_act", "silu");
  root.RequireIfPresent("attention_bias", false);
  return {.layers = root.Count("num_hidden_layers", 1, kMaxCount),
          .hidden = root.Width("hidden_size"),
          .mlp_hidden = root.Width("intermediate_size"),
          .vocab = root.Count("vocab_size", 1, kMaxVocab),
          .norm_eps = root.PositiveNumber("rms_norm_eps")};
}

std::vector<float> ListFrequencies(double base, size_t dim) {
  std::vector<float> frequencies(dim / 2);
  for (size_t pair = 0; pair < frequencies.size(); ++pair)
    frequencies[pair] = portable::Pow(base, -2.0 * pair / dim);
  return frequencies;
}

// YaRN stretches slow pairs by the whole factor, fast ones not at all, and those between in part.
void ReadYarn(const Section& rope, DsparkConfig& config) {
  if (!rope.Is("rope_type", "yarn")) rope.Unsupported("rope_type", R"("yarn")");
  rope.RequireIfPresent("mscale", 1);
  rope.RequireIfPresent("mscale_all_dim", 1);
  const double base = rope.PositiveNumber("rope_theta");
  const double factor = rope.PositiveNumber("factor");
  const size_t dim = config.mla.shared_key_dim;
  const auto pair_that_turns = [&](const char* times) {
    const double span = rope.Count("original_max_position_embeddings", 1, kMaxContext);
    return dim * portable::Log(span / (2 * std::numbers::pi * rope.PositiveNumber(times))) /
           (2 * portable::Log(base));
  };
  const double first = std::floor(pair_that_turns("beta_fast"));
  const double last = std::max(std::ceil(pair_that_turns("beta_slow")), first + 1);
  config.frequencies = ListFrequencies(base, dim);
  for (size_t pair = 0; pair < config.frequencies.size(); ++pair) {
    const double stretched = std::clamp((pair - first) / (last - first), 0.0, 1.0);
    config.frequencies[pair] *= 1 - stretched + stretched / factor;
  }
  const double magnitude = 1 + 0.1 * portable::Log(factor);
  config.score_factor = magnitude * magnitude;
}

DsparkConfig ReadDspark(const Section& root) {
  // Other variants of DSpark would run, but draft badly.
  for (const char* key : {"mla_use_nope", "mla_use_output_gate", "fc_norm", "causal", "is_causal"})
    root.RequireIfPresent(key, false);
  for (const char* key : {"enable_confidence_head", "confidence_head_with_markov"})
    root.RequireIfPresent(key, true);
  root.RequireIfPresent("markov_head_type", "vanilla");
  root.RequireIfPresent("block_size", DsparkConfig::kBlockRows);

  DsparkConfig config = {ReadDense(root)};
  config.mla = {.heads = root.Count("num_attention_heads", 1, kMaxCount),
                .latent_dim = root.Width("kv_lora_rank"),
                .key_dim = root.Width("qk_nope_head_dim"),
                .shared_key_dim = root.Width("qk_rope_head_dim"),
                .value_dim = root.Count("v_head_dim", 1, kMaxWidth)};
  root.RequireIfPresent("num_key_value_heads", config.mla.heads);
  root.RequireIfPresent("draft_vocab_size", config.vocab);
  root.RequireIfPresent("target_hidden_size", config.hidden);
  config.query_rank = root.Width("q_lora_rank");
  config.target_layers = root.Count("target_num_hidden_layers", 1, kMaxCount);
  config.tap_layers = root.Counts("target_layer_ids", 0, config.target_layers - 1);
  if (config.tap_layers.empty() ||
      std::ranges::adjacent_find(config.tap_layers, std::greater_equal()) !=
          config.tap_layers.end()) {
    root.Reject("target_layer_ids", "some layers, in ascending order");
  }
  config.mask_token = root.Count("mask_token_id", 0, config.vocab - 1);
  config.markov_rank = root.Width("markov_rank");
  ReadYarn(root.Child("rope_parameters"), config);
  return config;
}

QwenConfig ReadQwen(const Section& root) {
  root.RequireIfPresent("use_sliding_window", false);
  if (root.Has("rope_scaling")) root.Unsupported("rope_scaling", "null");
  const Section rope = root.Has("rope_parameters") ? root.Child("rope_parameters") : root;
  rope.RequireIfPresent("rope_type", "default");

  QwenConfig config = {ReadDense(root)};
  config.heads = root.Count("num_attention_heads", 1, kMaxCount);
  config.key_heads = root.Count("num_key_value_heads", 1, config.heads);
  if (config.heads % config.key_heads != 0)
    root.Reject("num_key_value_heads", "a divisor of num_attention_heads");
  config.head_dim = root.Width("head_dim");
  config.ties_embedding = root.Flag("tie_word_embeddings");
  config.frequencies = ListFrequencies(rope.PositiveNumber("rope_theta"), config.head_dim);
  return config;
}

}  // namespace

std::variant<DsparkConfig, QwenConfig> ParseDrafterConfig(std::string_view json_text,
                                                          const std::string& source) {
  const nlohmann::json parsed = ParseObject(json_text, source);
  const Section root(parsed, source, "Inferact's DSpark or of Qwen3");
  if (root.Is("model_type", "k3_dspark")) return ReadDspark(root);
  if (root.Is("model_type", "qwen3")) return ReadQwen(root);
  root.Unsupported("model_type", R"("k3_dspark" or "qwen3")");
}

}  // namespace deltafin
