#pragma once

// Which tensors a config calls for: their names, shapes and order of use.

#include <array>
#include <compare>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint/safetensors.h"
#include "format/config/config.h"
#include "tensor/matrix.h"

namespace deltafin {

// What a spine tensor is for. Beside each role is its name in the checkpoint, without ".weight".
enum class Role {
  // In model.layers.N. Each half of a layer starts by mixing the residuals and normalising.
  kAttentionMixNorm,     // self_attention_res_norm
  kAttentionMixProbe,    // self_attention_res_proj
  kAttentionNorm,        // input_layernorm
  kFeedForwardMixNorm,   // mlp_res_norm
  kFeedForwardMixProbe,  // mlp_res_proj
  kFeedForwardNorm,      // post_attention_layernorm
  kOutputMixNorm,        // model.output_attn_res_norm (this and the next four are in no layer)
  kOutputMixProbe,       // model.output_attn_res_proj
  kOutputNorm,           // model.norm
  kEmbedding,            // model.embed_tokens
  kHead,                 // lm_head
  // Either kind of attention, in self_attn.
  kQueryDown,     // q_a_proj (MLA)
  kQuery,         // q_proj, or q_b_proj after kQueryDown
  kGateDown,      // g_a_proj (KDA)
  kGate,          // g_proj, or g_b_proj after kGateDown
  kAttentionOut,  // o_proj
  // KDA, in self_attn.
  kKey,           // k_proj
  kValue,         // v_proj
  kQueryConv,     // q_conv1d
  kKeyConv,       // k_conv1d
  kValueConv,     // v_conv1d
  kDecayDown,     // f_a_proj
  kDecay,         // f_b_proj
  kDecayLogRate,  // A_log
  kDecayBias,     // dt_bias
  kBeta,          // b_proj
  kHeadNorm,      // o_norm
  // MLA, in self_attn.
  kQueryNorm,   // q_a_layernorm
  kLatent,      // kv_a_proj_with_mqa
  kLatentNorm,  // kv_a_layernorm
  kExpansion,   // kv_b_proj
  // Sparse MLA's indexer, in self_attn.indexer.
  kIndexQuery,    // wq_b
  kIndexKey,      // wk
  kIndexKeyNorm,  // k_norm
  kIndexKeyBias,  // k_norm.bias
  kIndexGate,     // weights_proj
  // The dense MLP, in mlp, or the shared experts, in block_sparse_moe.shared_experts.
  kMlpGate,  // gate_proj
  kMlpUp,    // up_proj
  kMlpDown,  // down_proj
  // Around the routed experts, in block_sparse_moe.
  kRouter,       // gate
  kRouterBias,   // gate.e_score_correction_bias
  kExpertsIn,    // routed_expert_down_proj
  kExpertsNorm,  // routed_expert_norm
  kExpertsOut,   // routed_expert_up_proj
};

// The tensors outside the layers have the number of layers as their layer.
struct TensorId {
  size_t layer = 0;
  Role role = Role::kEmbedding;
  auto operator<=>(const TensorId&) const = default;
};

struct TensorSpec {
  TensorId id;
  std::string name;  // Without ModelConfig::tensor_prefix.
  Shape shape;
  // A matrix is BF16. Anything else is small, and may be BF16 or F32.
  bool is_matrix = false;
};

// Lists every tensor but the routed experts'. The matrices come in the order that a pass uses them.
std::vector<TensorSpec> ListSpine(const ModelConfig& config);

// A packed shape for weights not yet seen. It has room for more escapes than any K3 matrix of that
// role has, or without a role, than any K3 matrix at all.
MatrixShape TypicalPackedShape(size_t rows, size_t cols, std::optional<Role> role = {});

// An expert's matrices are its gate (w1), up (w3) and down (w2), in this order.
inline constexpr size_t kExpertMatrices = 3;
std::array<MatrixShape, kExpertMatrices> ExpertShapes(const ModelConfig& config, Encoding encoding);

struct ExpertTensor {
  size_t layer = 0;
  size_t expert = 0;
  size_t matrix = 0;
  Encoding encoding = Encoding::kBf16;
  bool is_scales = false;

  // Nothing if `name`, without the config's prefix, is not that of an expert's tensor.
  static std::optional<ExpertTensor> Parse(std::string_view name);
  std::string Name() const;
  std::string_view dtype() const { return encoding == Encoding::kBf16 ? "BF16" : "U8"; }
  Shape ShapeIn(const ModelConfig& config) const;
};

}  // namespace deltafin
