#include "format/schema.h"

#include <fmt/format.h>

#include "base/strings.h"

namespace deltafin {
namespace {

constexpr std::string_view kLayersPrefix = "model.layers.";
constexpr std::string_view kExpertsInfix = ".block_sparse_moe.experts.";
constexpr std::array<std::string_view, kExpertMatrices> kExpertMatrixNames = {".w1", ".w3", ".w2"};

// Adds the tensors of one module.
class Module {
 public:
  Module(std::vector<TensorSpec>& specs, size_t layer, std::string prefix)
      : specs_(specs), layer_(layer), prefix_(std::move(prefix)) {}

  Module Child(const std::string& name) const { return {specs_, layer_, prefix_ + name + "."}; }

  void Matrix(Role role, const std::string& name, size_t rows, size_t cols) const {
    specs_.push_back({{layer_, role}, prefix_ + name + ".weight", {rows, cols}, true});
  }
  void Small(Role role, const std::string& name, Shape shape) const {
    Parameter(role, name + ".weight", std::move(shape));
  }
  void Parameter(Role role, const std::string& name, Shape shape) const {
    specs_.push_back({{layer_, role}, prefix_ + name, std::move(shape), false});
  }

 private:
  std::vector<TensorSpec>& specs_;
  size_t layer_;
  std::string prefix_;
};

void AddMix(const ModelConfig& config, const Module& module, const std::string& name, Role norm,
            Role probe) {
  if (config.residual_block == 0) return;
  module.Small(norm, name + "_res_norm", {config.hidden});
  module.Small(probe, name + "_res_proj", {1, config.hidden});
}

void AddKda(const ModelConfig& config, const Module& module) {
  const KdaShape& kda = config.kda;
  module.Matrix(Role::kQuery, "q_proj", kda.width(), config.hidden);
  module.Matrix(Role::kKey, "k_proj", kda.width(), config.hidden);
  module.Matrix(Role::kValue, "v_proj", kda.width(), config.hidden);
  module.Matrix(Role::kDecayDown, "f_a_proj", kda.head_dim, config.hidden);
  module.Matrix(Role::kDecay, "f_b_proj", kda.width(), kda.head_dim);
  module.Matrix(Role::kBeta, "b_proj", kda.heads, config.hidden);
  module.Small(Role::kQueryConv, "q_conv1d", {kda.width(), 1, kda.conv_taps});
  module.Small(Role::kKeyConv, "k_conv1d", {kda.width(), 1, kda.conv_taps});
  module.Small(Role::kValueConv, "v_conv1d", {kda.width(), 1, kda.conv_taps});
  module.Parameter(Role::kDecayLogRate, "A_log", {kda.heads});
  module.Parameter(Role::kDecayBias, "dt_bias", {kda.width()});
  module.Small(Role::kHeadNorm, "o_norm", {kda.head_dim});
  if (config.kda_full_rank_gate) {
    module.Matrix(Role::kGate, "g_proj", kda.width(), config.hidden);
  } else {
    module.Matrix(Role::kGateDown, "g_a_proj", kda.head_dim, config.hidden);
    module.Matrix(Role::kGate, "g_b_proj", kda.width(), kda.head_dim);
  }
  module.Matrix(Role::kAttentionOut, "o_proj", config.hidden, kda.width());
}

void AddIndexer(const ModelConfig& config, const Module& module) {
  const IndexerShape& indexer = config.mla.indexer;
  module.Matrix(Role::kIndexQuery, "wq_b", indexer.heads * indexer.head_dim, config.mla_query_rank);
  module.Matrix(Role::kIndexGate, "weights_proj", indexer.heads, config.hidden);
  module.Matrix(Role::kIndexKey, "wk", indexer.head_dim, config.hidden);
  module.Small(Role::kIndexKeyNorm, "k_norm", {indexer.head_dim});
  module.Parameter(Role::kIndexKeyBias, "k_norm.bias", {indexer.head_dim});
}

void AddMla(const ModelConfig& config, const Module& module) {
  const MlaShape& mla = config.mla;
  if (config.mla_query_rank > 0) {
    module.Matrix(Role::kQueryDown, "q_a_proj", config.mla_query_rank, config.hidden);
    module.Small(Role::kQueryNorm, "q_a_layernorm", {config.mla_query_rank});
    module.Matrix(Role::kQuery, "q_b_proj", mla.heads * mla.query_dim(), config.mla_query_rank);
  } else {
    module.Matrix(Role::kQuery, "q_proj", mla.heads * mla.query_dim(), config.hidden);
  }
  module.Matrix(Role::kLatent, "kv_a_proj_with_mqa", mla.cache_dim(), config.hidden);
  module.Small(Role::kLatentNorm, "kv_a_layernorm", {mla.latent_dim});
  if (mla.is_sparse()) AddIndexer(config, module.Child("indexer"));
  module.Matrix(Role::kExpansion, "kv_b_proj", mla.heads * (mla.key_dim + mla.value_dim),
                mla.latent_dim);
  if (config.mla_output_gate) {
    module.Matrix(Role::kGate, "g_proj", mla.heads * mla.value_dim, config.hidden);
  }
  module.Matrix(Role::kAttentionOut, "o_proj", config.hidden, mla.heads * mla.value_dim);
}

void AddMlp(const ModelConfig& config, const Module& module, size_t width) {
  module.Matrix(Role::kMlpGate, "gate_proj", width, config.hidden);
  module.Matrix(Role::kMlpUp, "up_proj", width, config.hidden);
  module.Matrix(Role::kMlpDown, "down_proj", config.hidden, width);
}

void AddMoe(const ModelConfig& config, const Module& module) {
  const size_t latent = config.expert_latent;
  module.Matrix(Role::kRouter, "gate", config.router.experts, config.hidden);
  module.Parameter(Role::kRouterBias, "gate.e_score_correction_bias", {config.router.experts});
  if (latent > 0) module.Matrix(Role::kExpertsIn, "routed_expert_down_proj", latent, config.hidden);
  if (config.shared_hidden > 0)
    AddMlp(config, module.Child("shared_experts"), config.shared_hidden);
  if (config.expert_latent_norm) module.Small(Role::kExpertsNorm, "routed_expert_norm", {latent});
  if (latent > 0) module.Matrix(Role::kExpertsOut, "routed_expert_up_proj", config.hidden, latent);
}

void AddLayer(const ModelConfig& config, size_t layer, const Module& module) {
  AddMix(config, module, "self_attention", Role::kAttentionMixNorm, Role::kAttentionMixProbe);
  module.Small(Role::kAttentionNorm, "input_layernorm", {config.hidden});
  if (config.attention[layer] == AttentionKind::kKda) {
    AddKda(config, module.Child("self_attn"));
  } else {
    AddMla(config, module.Child("self_attn"));
  }
  AddMix(config, module, "mlp", Role::kFeedForwardMixNorm, Role::kFeedForwardMixProbe);
  module.Small(Role::kFeedForwardNorm, "post_attention_layernorm", {config.hidden});
  if (layer < config.dense_layers) {
    AddMlp(config, module.Child("mlp"), config.dense_hidden);
  } else {
    AddMoe(config, module.Child("block_sparse_moe"));
  }
}

// Room for escapes per 1,024 weights: at least 1.4 times what the released weights need.
size_t EscapeRoomPer1024(std::optional<Role> role) {
  if (!role || role == Role::kMlpDown) return 8;
  return role == Role::kMlpGate || role == Role::kMlpUp || role == Role::kDecay ? 4 : 1;
}

}  // namespace

MatrixShape TypicalPackedShape(size_t rows, size_t cols, std::optional<Role> role) {
  constexpr size_t kSpareEscapes = 16;  // Small matrices stray far from the mean.
  return {Encoding::kPacked, rows, cols,
          rows * cols * EscapeRoomPer1024(role) / 1024 + kSpareEscapes};
}

std::vector<TensorSpec> ListSpine(const ModelConfig& config) {
  std::vector<TensorSpec> specs;
  const Module root(specs, config.layers(), "");
  const Module model = root.Child("model");
  model.Matrix(Role::kEmbedding, "embed_tokens", config.vocab, config.hidden);
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    AddLayer(config, layer, Module(specs, layer, fmt::format("{}{}.", kLayersPrefix, layer)));
  }
  AddMix(config, model, "output_attn", Role::kOutputMixNorm, Role::kOutputMixProbe);
  model.Small(Role::kOutputNorm, "norm", {config.hidden});
  root.Matrix(Role::kHead, "lm_head", config.vocab, config.hidden);
  return specs;
}

std::array<MatrixShape, kExpertMatrices> ExpertShapes(const ModelConfig& config,
                                                      Encoding encoding) {
  const MatrixShape inward = {encoding, config.expert_hidden, config.expert_width()};
  return {inward, inward, {encoding, config.expert_width(), config.expert_hidden}};
}

std::optional<ExpertTensor> ExpertTensor::Parse(std::string_view name) {
  ExpertTensor tensor;
  if (!Consume(name, kLayersPrefix) || !ConsumeNumber(name, tensor.layer) ||
      !Consume(name, kExpertsInfix) || !ConsumeNumber(name, tensor.expert)) {
    return std::nullopt;
  }
  while (!Consume(name, kExpertMatrixNames[tensor.matrix])) {
    if (++tensor.matrix == kExpertMatrices) return std::nullopt;
  }
  if (name == ".weight") return tensor;
  tensor.encoding = Encoding::kMxfp4;
  tensor.is_scales = name == ".weight_scale";
  if (!tensor.is_scales && name != ".weight_packed") return std::nullopt;
  return tensor;
}

std::string ExpertTensor::Name() const {
  const char* suffix = encoding == Encoding::kBf16 ? "" : (is_scales ? "_scale" : "_packed");
  return fmt::format("{}{}{}{}{}.weight{}", kLayersPrefix, layer, kExpertsInfix, expert,
                     kExpertMatrixNames[matrix], suffix);
}

Shape ExpertTensor::ShapeIn(const ModelConfig& config) const {
  const MatrixShape shape = ExpertShapes(config, encoding)[matrix];
  if (encoding == Encoding::kBf16) return {shape.rows, shape.cols};
  return {shape.rows, is_scales ? shape.cols / kMxfp4Group : shape.row_bytes()};
}

}  // namespace deltafin
