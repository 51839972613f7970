#include "format/config/config.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "format/config/config_section.h"
#include "io/files/file.h"

namespace deltafin {
namespace {

// Far above any real model.
constexpr size_t kMaxExpertsInAll = 1 << 20;

constexpr size_t kDefaultContext = 4096;  // The default of the released modeling code.

ModelFamily ReadFamily(const Section& root) {
  if (root.Is("model_type", "kimi_k3")) return ModelFamily::kK3;
  if (root.Is("model_type", "kimi_k31")) return ModelFamily::kK31;
  if (root.Is("model_type", "kimi_linear")) return ModelFamily::kKimiLinear;
  root.Unsupported("model_type", R"("kimi_k3", "kimi_k31" or "kimi_linear")");
}

void RefuseOtherVariants(const Section& text) {
  text.RequireIfPresent("num_expert_group", 1);
  text.RequireIfPresent("moe_layer_freq", 1);
  text.RequireIfPresent("moe_router_activation_func", "sigmoid");
  text.RequireIfPresent("mla_use_nope", true);
  text.RequireIfPresent("tie_word_embeddings", false);
  text.RequireIfPresent("num_nextn_predict_layers", 0);
  if (text.Has("quantization_config")) {
    const Section quantization = text.Child("quantization_config");
    quantization.RequireIfPresent("quant_method", "compressed-tensors");
    quantization.RequireIfPresent("format", "mxfp4-pack-quantized");
  }
}

void ReadKda(const Section& linear, ModelConfig& config) {
  config.kda = {.heads = linear.Count("num_heads", 1, kMaxCount),
                .head_dim = linear.Width("head_dim"),
                .conv_taps = linear.Count("short_conv_kernel_size", 1, 64),
                .norm_eps = config.norm_eps};
  if (linear.Has("gate_lower_bound")) config.kda.lower_bound = linear.Number("gate_lower_bound");
  config.kda_full_rank_gate = linear.Flag("use_full_rank_gate");
}

void ReadMla(const Section& text, ModelConfig& config) {
  config.mla = {.heads = text.Count("num_attention_heads", 1, kMaxCount),
                .latent_dim = text.Width("kv_lora_rank"),
                .key_dim = text.Width("qk_nope_head_dim"),
                .shared_key_dim = text.Width("qk_rope_head_dim"),
                .value_dim = text.Width("v_head_dim")};
  text.RequireIfPresent("num_key_value_heads", config.mla.heads);
  config.mla_query_rank = text.WidthOrZero("q_lora_rank");
  config.mla_output_gate = text.Flag("mla_use_output_gate");
}

void ReadAttention(const Section& text, ModelConfig& config) {
  const size_t layers = text.Count("num_hidden_layers", 1, kMaxCount);
  const Section linear = text.Child("linear_attn_config");
  config.attention.assign(layers, AttentionKind::kMla);
  for (const size_t number : linear.Counts("kda_layers", 1, kMaxCount)) {
    if (number <= layers) config.attention[number - 1] = AttentionKind::kKda;  // Counted from 1.
  }
  if (config.CountLayers(AttentionKind::kKda) > 0) ReadKda(linear, config);
  if (config.CountLayers(AttentionKind::kMla) > 0) ReadMla(text, config);
}

// The layers of the model that a list names, counted from 1.
std::set<size_t> LayersIn(const Section& section, const char* key) {
  const std::vector<size_t> numbers = section.Counts(key, 1, kMaxCount);
  return {numbers.begin(), numbers.end()};
}

// Refuses what vLLM and SGLang refuse, since nothing says what those settings would compute.
void ReadIndexer(const Section& text, ModelConfig& config) {
  const Section dsa = text.Child("dsa_config");
  dsa.RequireIfPresent("index_topk_freq", 1);
  dsa.RequireIfPresent("index_rope_dim", 0);
  dsa.RequireIfPresent("index_k_norm_type", "layernorm");
  if (LayersIn(dsa, "dsa_layers") !=
      LayersIn(text.Child("linear_attn_config"), "full_attn_layers")) {
    dsa.Unsupported("dsa_layers", "one that equals linear_attn_config.full_attn_layers");
  }
  if (config.CountLayers(AttentionKind::kMla) == 0) return;
  // The indexer's queries are made from MLA's query latent.
  config.mla_query_rank = text.Width("q_lora_rank");
  config.mla.indexer = {.heads = dsa.Count("index_num_heads", 1, kMaxCount),
                        .head_dim = dsa.Width("index_head_dim"),
                        .top_k = dsa.Count("index_topk", 1, kMaxWidth)};
}

Activation ReadActivation(const Section& text) {
  if (text.Is("hidden_act", "silu")) return {Activation::Kind::kSilu};
  if (!text.Is("hidden_act", "situ")) text.Unsupported("hidden_act", R"("situ" or "silu")");
  return {Activation::Kind::kSitu, text.PositiveNumber("activation_situ_beta"),
          text.PositiveNumber("activation_situ_linear_beta")};
}

void ReadFeedForward(const Section& text, ModelConfig& config) {
  config.activation = ReadActivation(text);
  config.dense_layers =
      std::min(text.CountOrZero("first_k_dense_replace", kMaxCount), config.layers());
  if (config.dense_layers > 0) config.dense_hidden = text.Width("intermediate_size");
  if (config.routed_layers() == 0) return;

  RouterShape& router = config.router;
  router.experts = text.Count("num_experts", 1, kMaxExpertsInAll / config.routed_layers());
  router.top_k = text.Count("num_experts_per_token", 1, router.experts);
  router.renormalize = text.Flag("moe_renormalize", true) && router.top_k > 1;
  if (text.Has("routed_scaling_factor")) router.scale = text.Number("routed_scaling_factor");
  config.expert_latent = text.WidthOrZero("routed_expert_hidden_size");
  config.expert_latent_norm = config.expert_latent > 0 && text.Flag("latent_moe_use_norm");
  config.expert_hidden = text.Width("moe_intermediate_size");
  config.shared_hidden = config.expert_hidden * text.CountOrZero("num_shared_experts", kMaxCount);
}

void AddStopIds(const Section& section, ModelConfig& config) {
  if (!section.Has("eos_token_id")) return;
  for (const size_t id : section.Counts("eos_token_id", 0, kMaxVocab)) {
    const auto stop = static_cast<TokenId>(id);
    if (std::ranges::count(config.stop_ids, stop) == 0) config.stop_ids.push_back(stop);
  }
}

size_t ReadContext(const Section& text) {
  for (const char* key : {"model_max_length", "max_position_embeddings"}) {
    if (text.Has(key)) return text.Count(key, 1, kMaxContext);
  }
  return kDefaultContext;
}

}  // namespace

size_t ModelConfig::CountLayers(AttentionKind kind, size_t end) const {
  return std::count(attention.begin(), attention.begin() + end, kind);
}

size_t ModelConfig::WidestRow() const {
  return std::max({hidden, kda.width(), mla_query_rank, mla.heads * mla.cache_dim(),
                   mla.heads * mla.query_dim(), mla.heads * mla.value_dim, mla.entry_dim(),
                   mla.indexer.heads * mla.indexer.head_dim, dense_hidden, expert_latent,
                   expert_hidden, shared_hidden, router.experts});
}

void ModelConfig::RequireInVocabulary(TokenId token) const {
  if (token >= 0 && static_cast<size_t>(token) < vocab) return;
  Fail(ErrorKind::kInvalidInput, "token id {} is out of range; this model takes ids from 0 to {}",
       token, vocab - 1);
}

ModelConfig ParseConfig(std::string_view json_text, const std::string& source) {
  const nlohmann::json parsed = ParseObject(json_text, source);
  const Section root(parsed, source);
  const ModelFamily family = ReadFamily(root);
  const bool nested = root.Has("text_config");
  const Section text = nested ? root.Child("text_config") : root;
  RefuseOtherVariants(root);
  RefuseOtherVariants(text);

  ModelConfig config;
  config.family = family;
  config.tensor_prefix = nested ? "language_model." : "";
  config.vocab = text.Count("vocab_size", 1, kMaxVocab);
  config.hidden = text.Width("hidden_size");
  config.context = ReadContext(text);
  config.norm_eps = text.PositiveNumber("rms_norm_eps");
  if (text.Has("attn_res_block_size")) {
    config.residual_block = text.Count("attn_res_block_size", 1, kMaxCount);
  }
  ReadAttention(text, config);
  if (family == ModelFamily::kK31) {
    ReadIndexer(text, config);
  } else if (text.Has("dsa_config")) {
    root.Reject("model_type", R"("kimi_k31", since the config has a dsa_config)");
  }
  ReadFeedForward(text, config);
  AddStopIds(root, config);
  AddStopIds(text, config);
  config.is_synthetic = root.Has("synthetic") && root.Is("synthetic", true);
  return config;
}

ModelConfig LoadConfig(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  ModelConfig config = ParseConfig(io::ReadWholeFile(path, kMaxConfigBytes), path.string());
  const std::filesystem::path generation = folder / "generation_config.json";
  if (std::filesystem::exists(generation)) {
    const nlohmann::json parsed =
        ParseObject(io::ReadWholeFile(generation, kMaxConfigBytes), generation.string());
    AddStopIds(Section(parsed, generation.string()), config);
  }
  return config;
}

}  // namespace deltafin
