#include "format/config/config.h"

#include <nlohmann/json.hpp>

#include "format/schema.h"
#include "support/errors.h"
#include "support/files.h"

namespace deltafin {
namespace {

using nlohmann::json;

testing::AssertionResult Refuses(const std::string& pointer, const json& value, ErrorKind kind,
                                 std::string_view model = "tiny-k3") {
  json config = json::parse(Slurp(GoldenPath(model) / "config.json"));
  config[json::json_pointer(pointer)] = value;
  const std::string key = pointer.substr(pointer.rfind('/') + 1);
  return FailsWith(kind, {"config.json", key}, [&] { ParseConfig(config.dump(), "config.json"); });
}

TEST(Config, TheReleasedOneAddsUpToTheReleasedSizes) {
  SKIP_WITHOUT_RELEASED_FILES();
  const ModelConfig config = LoadConfig(ReleasedPath(""));
  EXPECT_EQ(config.CountLayers(AttentionKind::kKda), 69);
  EXPECT_EQ(config.attention[92], AttentionKind::kMla);
  EXPECT_EQ(config.stop_ids, std::vector<TokenId>{163586});
  EXPECT_EQ(69 * config.kda.state_values() * sizeof(float), 464'633'856);
  size_t expert_bytes = 0;
  for (const MatrixShape& shape : ExpertShapes(config, Encoding::kMxfp4)) {
    expert_bytes += shape.value_bytes() + shape.scale_bytes();
  }
  EXPECT_EQ(expert_bytes, 17'547'264);
}

TEST(Config, OtherArchitecturesAreRefusedByKey) {
  const json changes = {{"/model_type", "llama"},
                        {"/tie_word_embeddings", true},
                        {"/text_config/hidden_act", "gelu"},
                        {"/text_config/hidden_size", 100},
                        {"/text_config/num_expert_group", 8},
                        {"/text_config/moe_layer_freq", 2},
                        {"/text_config/moe_router_activation_func", "softmax"},
                        {"/text_config/mla_use_nope", false},
                        {"/text_config/num_key_value_heads", 1},
                        {"/text_config/num_nextn_predict_layers", 1},
                        {"/text_config/quantization_config/format", "pack-quantized"}};
  for (const auto& [pointer, value] : changes.items()) {
    EXPECT_TRUE(Refuses(pointer, value, ErrorKind::kUnsupported)) << pointer;
  }
}

TEST(Config, ImpossibleValuesAreRefusedByKey) {
  const json changes = {{"/text_config/vocab_size", nullptr},
                        {"/text_config/num_hidden_layers", 0},
                        {"/text_config/num_experts", 1'000'000'000'000},
                        {"/text_config/num_experts_per_token", 65},
                        {"/text_config/kv_lora_rank", "96"},
                        {"/text_config/hidden_size", -128},
                        {"/text_config/rms_norm_eps", 0},
                        {"/text_config/attn_res_block_size", 0},
                        {"/text_config/moe_renormalize", "yes"},
                        {"/text_config/linear_attn_config", 3},
                        {"/text_config/linear_attn_config/kda_layers", {0, 1}}};
  for (const auto& [pointer, value] : changes.items()) {
    EXPECT_TRUE(Refuses(pointer, value, ErrorKind::kCorrupt)) << pointer;
  }
}

TEST(Config, AnIndexerThatNoEngineDefinesIsRefusedByKey) {
  const json unsupported = {{"/text_config/dsa_config/index_rope_dim", 64},
                            {"/text_config/dsa_config/index_topk_freq", 2},
                            {"/text_config/dsa_config/index_k_norm_type", "rmsnorm"},
                            {"/text_config/dsa_config/dsa_layers", {4, 8}},
                            {"/text_config/dsa_config/index_head_dim", 48}};
  for (const auto& [pointer, value] : unsupported.items()) {
    EXPECT_TRUE(Refuses(pointer, value, ErrorKind::kUnsupported, "tiny-k31")) << pointer;
  }
  const json impossible = {{"/model_type", "kimi_k3"},
                           {"/text_config/dsa_config", nullptr},
                           {"/text_config/q_lora_rank", nullptr},
                           {"/text_config/dsa_config/dsa_layers", nullptr},
                           {"/text_config/dsa_config/index_num_heads", 0},
                           {"/text_config/dsa_config/index_topk", 0}};
  for (const auto& [pointer, value] : impossible.items()) {
    EXPECT_TRUE(Refuses(pointer, value, ErrorKind::kCorrupt, "tiny-k31")) << pointer;
  }
}

TEST(Config, BrokenJsonIsPlaced) {
  EXPECT_TRUE(
      FailsWith(ErrorKind::kCorrupt, {"c.json", "line 2"}, [] { ParseConfig("{\n,}", "c.json"); }));
  EXPECT_TRUE(
      FailsWith(ErrorKind::kCorrupt, {"not a JSON object"}, [] { ParseConfig("[]", "c.json"); }));
}

}  // namespace
}  // namespace deltafin
