#include <algorithm>
#include <nlohmann/json.hpp>

#include "measure/synth/synth.h"

namespace deltafin::measure {
namespace {

using nlohmann::json;

// Every fourth layer has full attention, and so has the last. The lists count from 1.
json LinearAttentionConfig(size_t layers) {
  json full = json::array();
  json linear = json::array();
  for (size_t number = 1; number <= layers; ++number) {
    (number % 4 == 0 || (number == layers && layers > 1) ? full : linear).push_back(number);
  }
  return {{"full_attn_layers", full},  {"kda_layers", linear},     {"num_heads", 96},
          {"head_dim", 128},           {"gate_lower_bound", -5.0}, {"short_conv_kernel_size", 4},
          {"use_full_rank_gate", true}};
}

json IndexerConfig(const json& layers) {
  return {{"dsa_layers", layers},
          {"index_num_heads", 32},
          {"index_head_dim", 128},
          {"index_topk", 2048},
          {"index_k_norm_type", "layernorm"},
          {"index_rope_dim", 0},
          {"index_topk_freq", 1},
          {"index_skip_topk_offset", 1}};
}

json QuantizationConfig() {
  const json weights = {{"num_bits", 4},       {"type", "float"},   {"group_size", 32},
                        {"strategy", "group"}, {"symmetric", true}, {"scale_dtype", "torch.uint8"}};
  return {{"quant_method", "compressed-tensors"},
          {"format", "mxfp4-pack-quantized"},
          {"quantization_status", "compressed"},
          {"config_groups", {{"group_0", {{"targets", {"Linear"}}, {"weights", weights}}}}}};
}

}  // namespace

std::string SyntheticK3Config(const SynthSize& size) {
  json text = {{"model_type", "kimi_linear"},
               {"vocab_size", size.vocab},
               {"hidden_size", 7168},
               {"num_hidden_layers", size.layers},
               {"max_position_embeddings", 1 << 20},
               {"rms_norm_eps", 1e-5},
               {"attn_res_block_size", 12},
               {"linear_attn_config", LinearAttentionConfig(size.layers)},
               {"num_attention_heads", 96},
               {"num_key_value_heads", 96},
               {"q_lora_rank", 1536},
               {"kv_lora_rank", 512},
               {"qk_nope_head_dim", 128},
               {"qk_rope_head_dim", 64},
               {"v_head_dim", 128},
               {"mla_use_nope", true},
               {"mla_use_output_gate", true},
               {"hidden_act", "situ"},
               {"activation_situ_beta", 4.0},
               {"activation_situ_linear_beta", 25.0},
               {"first_k_dense_replace", 1},
               {"intermediate_size", 33792},
               {"num_experts", size.experts},
               {"num_experts_per_token", std::min<size_t>(16, size.experts)},
               {"num_shared_experts", 2},
               {"num_expert_group", 1},
               {"topk_group", 1},
               {"moe_layer_freq", 1},
               {"moe_router_activation_func", "sigmoid"},
               {"moe_renormalize", true},
               {"routed_scaling_factor", 1.0},
               {"routed_expert_hidden_size", 3584},
               {"moe_intermediate_size", 3072},
               {"latent_moe_use_norm", true},
               {"num_nextn_predict_layers", 0},
               {"tie_word_embeddings", false},
               {"quantization_config", QuantizationConfig()}};
  const bool is_k31 = size.family == ModelFamily::kK31;
  if (is_k31) text["dsa_config"] = IndexerConfig(text["linear_attn_config"]["full_attn_layers"]);
  // There is no stop token: a random model would draw it by chance, and cut a measurement short.
  const json config = {
      {"architectures",
       {is_k31 ? "KimiK31ForConditionalGeneration" : "KimiK3ForConditionalGeneration"}},
      {"model_type", is_k31 ? "kimi_k31" : "kimi_k3"},
      {"dtype", "bfloat16"},
      {"synthetic", true},
      {"text_config", text}};
  return config.dump(2) + "\n";
}

}  // namespace deltafin::measure
