#include "format/config/drafter_config.h"

#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "support/files.h"

namespace deltafin {
namespace {

using nlohmann::json;

// The settings of Inferact/Kimi-K3.1-Pro-DSpark, as other engines report them.
json K31Dspark() {
  return {{"speculators_model_type", "dspark"},
          {"aux_hidden_state_layer_ids", {76, 80, 84, 88, 92}},
          {"block_size", 7},
          {"draft_vocab_size", 163840},
          {"enable_confidence_head", true},
          {"confidence_head_with_markov", true},
          {"markov_head_type", "vanilla"},
          {"markov_rank", 512},
          {"mask_token_id", 163839},
          {"sample_from_anchor", true},
          {"sliding_window_non_causal", false},
          {"target_hidden_size", nullptr},
          {"transformer_layer_config",
           {{"model_type", "qwen3"},
            {"num_hidden_layers", 5},
            {"hidden_size", 7168},
            {"intermediate_size", 14336},
            {"num_attention_heads", 96},
            {"num_key_value_heads", 16},
            {"head_dim", 64},
            {"rms_norm_eps", 1e-5},
            {"rope_parameters", {{"rope_theta", 10000.0}, {"rope_type", "default"}}},
            {"layer_types", std::vector<std::string>(5, "sliding_attention")},
            {"use_sliding_window", true},
            {"sliding_window", 2048},
            {"vocab_size", 163840}}}};
}

json GoldenConfig(const std::string& name) {
  return json::parse(Slurp(GoldenPath(name) / "config.json"));
}

json With(json config, const std::string& pointer, const json& value) {
  config[json::json_pointer(pointer)] = value;
  return config;
}

DsparkConfig ParseDspark(const json& config) {
  return std::get<DsparkConfig>(ParseDrafterConfig(config.dump(), "config.json"));
}

void ExpectRefused(const json& config, const json& changes, ErrorKind kind) {
  for (const auto& change : changes.items()) {
    const std::string& pointer = change.key();
    EXPECT_TRUE(FailsWith(kind, {"config.json", pointer.substr(pointer.rfind('/') + 1)}, [&] {
      ParseDrafterConfig(With(config, pointer, change.value()).dump(), "config.json");
    })) << pointer;
  }
}

TEST(DrafterConfig, K31sDsparkCountsItsTapsFromOne) {
  const DsparkConfig config = ParseDspark(K31Dspark());
  EXPECT_EQ(config.tap_layers, (std::vector<size_t>{75, 79, 83, 87, 91}));
  EXPECT_EQ(std::get<GqaConfig>(config.attention).window, 2048);
  EXPECT_EQ(config.confidence_inputs, 7168 + 512);
  EXPECT_EQ(ParseDspark(With(K31Dspark(), "/confidence_head_with_markov", false)).confidence_inputs,
            7168);
  EXPECT_EQ(ParseDspark(With(K31Dspark(), "/block_size", 8)).block_rows, 7);
  EXPECT_EQ(ParseDspark(With(K31Dspark(), "/block_size", 5)).block_rows, 5);
}

TEST(DrafterConfig, OtherVariantsAreRefusedByKey) {
  ExpectRefused(K31Dspark(),
                {{"/speculators_model_type", "dflash"},
                 {"/sample_from_anchor", false},
                 {"/sliding_window_non_causal", true},
                 {"/use_aux_hidden_state", false},
                 {"/draft_vocab_size", 32000},
                 {"/target_hidden_size", 4096},
                 {"/markov_head_type", "gated"},
                 {"/transformer_layer_config/model_type", "llama"},
                 {"/transformer_layer_config/attention_bias", true},
                 {"/transformer_layer_config/hidden_act", "gelu"},
                 {"/transformer_layer_config/is_causal", false},
                 {"/transformer_layer_config/is_neox_style", false},
                 {"/transformer_layer_config/logit_scale", 0.5},
                 {"/transformer_layer_config/use_sliding_window", false},
                 {"/transformer_layer_config/add_swa_attention_sink_bias", true},
                 {"/transformer_layer_config/dflash_config", {{"causal", false}}},
                 {"/transformer_layer_config/layer_types", json::array({"full_attention"})},
                 {"/transformer_layer_config/rope_parameters/rope_type", "yarn"},
                 {"/transformer_layer_config/rope_parameters/partial_rotary_factor", 0.5}},
                ErrorKind::kUnsupported);
  for (const json& taps : {json{0, 4}, json{8, 4}, json::array()})
    ExpectRefused(K31Dspark(), {{"/aux_hidden_state_layer_ids", taps}}, ErrorKind::kCorrupt);
  ExpectRefused(GoldenConfig("tiny-dspark"),
                {{"/full_attention_causal", true},
                 {"/dflash_config/causal", true},
                 {"/rope_interleave", false},
                 {"/sample_from_anchor", false}},
                ErrorKind::kUnsupported);
  ExpectRefused(GoldenConfig("tiny-qwen"), {{"/markov_rank", 256}}, ErrorKind::kUnsupported);
}

TEST(DrafterConfig, NeitherItsKindNorItsSizesAloneSayWhichModelItIsFor) {
  const auto target = [](const json& config, std::string_view repository = {}) {
    return TargetOfDrafter(config.dump(), "config.json", repository);
  };
  const json mla = GoldenConfig("tiny-dspark");
  EXPECT_EQ(target(mla), ModelFamily::kK3);
  EXPECT_EQ(target(mla, "Inferact/Kimi-K3-DSpark"), ModelFamily::kK3);
  EXPECT_EQ(target(mla, "someone/Kimi-K3.1-Pro-DSpark"), ModelFamily::kK31);
  EXPECT_EQ(target(With(mla, "/target_layer_ids", {75, 79, 83, 87, 91})), ModelFamily::kK31);

  const std::string name = "/speculators_config/verifier/name_or_path";
  const json other_taps = With(K31Dspark(), "/aux_hidden_state_layer_ids", {24, 48, 72, 88, 92});
  const json on_k3_code = With(other_taps, "/speculators_config/verifier/architectures",
                               json::array({"KimiK3ForConditionalGeneration"}));
  EXPECT_EQ(target(With(K31Dspark(), name, "/models/kimi-k3-next")), ModelFamily::kK31);
  EXPECT_EQ(target(other_taps), ModelFamily::kK31);
  EXPECT_EQ(target(With(other_taps, name, "moonshotai/Kimi-K3")), ModelFamily::kK3);
  EXPECT_EQ(target(on_k3_code), ModelFamily::kK3);
  EXPECT_EQ(target(With(on_k3_code, name, "/models/kimi_k31")), ModelFamily::kK31);

  EXPECT_EQ(target(GoldenConfig("tiny-qwen")), std::nullopt);
  EXPECT_EQ(target(json::object()), std::nullopt);
}

TEST(DrafterConfig, K3sReleasedDsparkIsForK3) {
  SKIP_WITHOUT_RELEASED_FILES();
  const std::string text = Slurp(ReleasedPath("dspark-config.json"));
  EXPECT_EQ(TargetOfDrafter(text, "config.json"), ModelFamily::kK3);
  EXPECT_EQ(ParseDspark(json::parse(text)).tap_layers, (std::vector<size_t>{2, 23, 47, 71, 89}));
}

}  // namespace
}  // namespace deltafin
