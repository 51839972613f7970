#include "format/config/drafter_config.h"

#include <cctype>
#include <cmath>
#include <numbers>

#include "base/portable_math.h"
#include "format/config/config_section.h"

namespace deltafin {
namespace {

// The library that trained K3.1's DSpark has a format of its own, with the layers' config nested.
bool IsFromSpeculators(const Section& root) { return root.Has("speculators_model_type"); }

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
void ReadYarn(const Section& rope, DenseConfig& config) {
  auto& mla = std::get<MlaConfig>(config.attention);
  if (!rope.Is("rope_type", "yarn")) rope.Unsupported("rope_type", R"("yarn")");
  rope.RequireIfPresent("mscale", 1);
  rope.RequireIfPresent("mscale_all_dim", 1);
  const double base = rope.PositiveNumber("rope_theta");
  const double factor = rope.PositiveNumber("factor");
  const size_t dim = mla.shape.shared_key_dim;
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
  mla.score_factor = magnitude * magnitude;
}

DenseConfig ReadMlaLayers(const Section& root) {
  for (const char* key : {"mla_use_nope", "mla_use_output_gate", "mla_use_qk_norm", "causal",
                          "is_causal", "full_attention_causal"}) {
    root.RequireIfPresent(key, false);
  }
  if (root.Has("dflash_config")) root.Child("dflash_config").RequireIfPresent("causal", false);
  root.RequireIfPresent("rope_interleave", true);

  DenseConfig config = ReadDense(root);
  const MlaShape shape = {.heads = root.Count("num_attention_heads", 1, kMaxCount),
                          .latent_dim = root.Width("kv_lora_rank"),
                          .key_dim = root.Width("qk_nope_head_dim"),
                          .shared_key_dim = root.Width("qk_rope_head_dim"),
                          .value_dim = root.Count("v_head_dim", 1, kMaxWidth)};
  root.RequireIfPresent("num_key_value_heads", shape.heads);
  config.attention = MlaConfig{shape, root.Width("q_lora_rank")};
  ReadYarn(root.Child("rope_parameters"), config);
  return config;
}

DenseConfig ReadQwenLayers(const Section& root, size_t window) {
  if (root.Has("rope_scaling")) root.Unsupported("rope_scaling", "null");
  const Section rope = root.Has("rope_parameters") ? root.Child("rope_parameters") : root;
  rope.RequireIfPresent("rope_type", "default");
  for (const Section* section : {&root, &rope})
    section->RequireIfPresent("partial_rotary_factor", 1);

  DenseConfig config = ReadDense(root);
  const size_t heads = root.Count("num_attention_heads", 1, kMaxCount);
  const GqaConfig gqa = {.heads = heads,
                         .key_heads = root.Count("num_key_value_heads", 1, heads),
                         .head_dim = root.Width("head_dim"),
                         .window = window};
  if (heads % gqa.key_heads != 0)
    root.Reject("num_key_value_heads", "a divisor of num_attention_heads");
  config.attention = gqa;
  config.frequencies = ListFrequencies(rope.PositiveNumber("rope_theta"), gqa.head_dim);
  return config;
}

// Reads what all DSparks have. Other variants would run, but draft badly.
DsparkConfig ReadDsparkEnds(const Section& root, DenseConfig layers) {
  root.RequireIfPresent("fc_norm", false);
  root.RequireIfPresent("sample_from_anchor", true);
  root.RequireIfPresent("markov_head_type", "vanilla");
  root.RequireIfPresent("draft_vocab_size", layers.vocab);
  root.RequireIfPresent("target_hidden_size", layers.hidden);

  DsparkConfig config = {std::move(layers)};
  config.mask_token = root.Count("mask_token_id", 0, config.vocab - 1);
  config.markov_rank = root.Width("markov_rank");
  return config;
}

size_t CountConfidenceInputs(const Section& root, const DsparkConfig& config, bool by_default) {
  if (!root.Flag("enable_confidence_head", by_default)) return 0;
  return config.hidden + (root.Flag("confidence_head_with_markov", true) ? config.markov_rank : 0);
}

// The config counts its model's layers from `first`.
std::vector<size_t> ReadTaps(const Section& root, const char* key, size_t first, size_t layers) {
  std::vector<size_t> taps = root.Counts(key, first, first + layers - 1);
  if (taps.empty() || std::ranges::adjacent_find(taps, std::greater_equal()) != taps.end())
    root.Reject(key, "some layers, in ascending order");
  for (size_t& tap : taps) tap -= first;
  return taps;
}

DsparkConfig ReadMlaDspark(const Section& root) {
  root.RequireIfPresent("block_size", DsparkConfig::kBlockRows);
  DsparkConfig config = ReadDsparkEnds(root, ReadMlaLayers(root));
  config.target_layers = root.Count("target_num_hidden_layers", 1, kMaxCount);
  config.tap_layers = ReadTaps(root, "target_layer_ids", 0, *config.target_layers);
  config.confidence_inputs = CountConfidenceInputs(root, config, true);
  return config;
}

// Every key by which vLLM would compute something else is refused.
DsparkConfig ReadQwenDspark(const Section& root) {
  root.Require("speculators_model_type", "dspark");
  root.Require("sample_from_anchor", true);  // vLLM and the trainer differ on its default.
  root.RequireIfPresent("sliding_window_non_causal", false);
  root.RequireIfPresent("use_aux_hidden_state", true);
  const Section layers = root.Child("transformer_layer_config");
  layers.RequireIfPresent("model_type", "qwen3");
  for (const char* key : {"use_sliding_window", "is_causal", "is_neox_style"})
    layers.RequireIfPresent(key, true);
  layers.RequireIfPresent("add_swa_attention_sink_bias", false);
  layers.RequireIfPresent("logit_scale", 1);
  for (const char* key : {"dflash_config", "eagle_config"}) {
    if (layers.Has(key)) layers.Unsupported(key, "null");
  }

  DsparkConfig config =
      ReadDsparkEnds(root, ReadQwenLayers(layers, layers.Count("sliding_window", 1, kMaxWidth)));
  layers.Require("layer_types", std::vector<std::string>(config.layers, "sliding_attention"));
  // The block is causal, so the first rows of a longer one need none of the others.
  config.block_rows = std::min(root.Count("block_size", 1, kMaxCount), DsparkConfig::kBlockRows);
  config.tap_layers = ReadTaps(root, "aux_hidden_state_layer_ids", 1, kMaxCount);
  config.confidence_inputs = CountConfidenceInputs(root, config, false);
  return config;
}

QwenConfig ReadQwen(const Section& root) {
  // Other trainers' DSparks also call themselves qwen3.
  if (root.Has("markov_rank")) root.Unsupported("markov_rank", "null");
  root.RequireIfPresent("use_sliding_window", false);
  return {ReadQwenLayers(root, 0), root.Flag("tie_word_embeddings")};
}

// The repository's name, and what the config calls the model that it was trained with. Lower case.
std::string ListTargetNames(const nlohmann::json& config, std::string_view repository) {
  std::string names(repository);
  const auto add = [&](const char* path) {
    const nlohmann::json::json_pointer pointer(path);
    if (config.contains(pointer) && config[pointer].is_string())
      names += " " + config[pointer].get<std::string>();
  };
  add("/speculators_config/verifier/name_or_path");
  add("/speculators_config/verifier/architectures/0");
  for (char& each : names) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  return names;
}

}  // namespace

size_t DenseConfig::WidestInput() const {
  const size_t widest = std::max(hidden, mlp_hidden);
  if (const auto* gqa = std::get_if<GqaConfig>(&attention))
    return std::max(widest, gqa->heads * gqa->head_dim);
  const auto& mla = std::get<MlaConfig>(attention);
  return std::max({widest, mla.query_rank, mla.shape.heads * mla.shape.cache_dim()});
}

std::variant<DsparkConfig, QwenConfig> ParseDrafterConfig(std::string_view json_text,
                                                          const std::string& source) {
  const nlohmann::json parsed = ParseObject(json_text, source);
  const Section root(parsed, source,
                     "Inferact/Kimi-K3-DSpark, Inferact/Kimi-K3.1-Pro-DSpark or Qwen3");
  if (IsFromSpeculators(root)) return ReadQwenDspark(root);
  if (root.Is("model_type", "k3_dspark")) return ReadMlaDspark(root);
  if (root.Is("model_type", "qwen3")) return ReadQwen(root);
  root.Unsupported("model_type", R"("k3_dspark" or "qwen3")");
}

// Both kinds of DSpark exist for both models, and only one kind has a key for its model's name.
// K3.1's drafters often keep K3's names, as in "k3_dspark", so any sign of K3.1 decides.
std::optional<ModelFamily> TargetOfDrafter(std::string_view json_text, const std::string& source,
                                           std::string_view repository) {
  const nlohmann::json parsed = ParseObject(json_text, source);
  const Section root(parsed, source);
  const auto is = [&](const char* key, const nlohmann::json& value) {
    return root.Has(key) && root.Is(key, value);
  };
  const bool is_mla = is("model_type", "k3_dspark");
  if (!is_mla && !is("speculators_model_type", "dspark")) return std::nullopt;
  const std::string names = ListTargetNames(parsed, repository);
  const auto mentions = [&](const char* name) { return names.find(name) != std::string::npos; };
  // These are the taps of Inferact's two for K3.1, and of no known drafter for K3.
  if (is("target_layer_ids", {75, 79, 83, 87, 91}) ||
      is("aux_hidden_state_layer_ids", {76, 80, 84, 88, 92}) || mentions("k3.1") ||
      mentions("k31")) {
    return ModelFamily::kK31;
  }
  return is_mla || mentions("k3") ? ModelFamily::kK3 : ModelFamily::kK31;
}

}  // namespace deltafin
