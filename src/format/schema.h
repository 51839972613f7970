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

enum class Role {
  // Each half of a layer, and the output, starts by mixing the residuals and normalising.
  kAttentionMixNorm,
  kAttentionMixProbe,
  kAttentionNorm,
  kFeedForwardMixNorm,
  kFeedForwardMixProbe,
  kFeedForwardNorm,
  kOutputMixNorm,
  kOutputMixProbe,
  kOutputNorm,
  kEmbedding,
  kHead,
  // Either kind of attention.
  kQueryDown,
  kQuery,
  kGateDown,
  kGate,
  kAttentionOut,
  // KDA.
  kKey,
  kValue,
  kQueryConv,
  kKeyConv,
  kValueConv,
  kDecayDown,
  kDecay,
  kDecayLogRate,
  kDecayBias,
  kBeta,
  kHeadNorm,
  // MLA.
  kQueryNorm,
  kLatent,
  kLatentNorm,
  kExpansion,
  // The dense MLP, or the shared experts.
  kMlpGate,
  kMlpUp,
  kMlpDown,
  // Around the routed experts.
  kRouter,
  kRouterBias,
  kExpertsIn,
  kExpertsNorm,
  kExpertsOut,
};

// The tensors outside the layers have the number of layers as their layer.
struct TensorId {
  size_t layer = 0;
  Role role = Role::kEmbedding;
  auto operator<=>(const TensorId&) const = default;
};

struct TensorSpec {
  TensorId id;
  std::string name;  // Without the config's prefix.
  Shape shape;
  // A matrix is BF16. Anything else is small, and may be BF16 or F32.
  bool is_matrix = false;
};

// All but the routed experts. The matrices come in the order in which a pass uses them.
std::vector<TensorSpec> ListSpine(const ModelConfig& config);

// A packed shape for weights not yet seen, with room for more escapes than K3's matrices of that
// role have, or without a role, than any of them has.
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
