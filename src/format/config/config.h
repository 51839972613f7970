#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "base/token.h"
#include "tensor/layer_shapes.h"

namespace deltafin {

enum class AttentionKind { kKda, kMla };

// K3.1 has K3's dimensions, other weights, and sparse attention.
enum class ModelFamily { kKimiLinear, kK3, kK31 };

constexpr const char* NameOf(ModelFamily family) {
  if (family == ModelFamily::kKimiLinear) return "Kimi-Linear";
  return family == ModelFamily::kK3 ? "Kimi K3" : "Kimi K3.1 Pro";
}

// The text model of any family. A width of 0 means that the model lacks that part.
struct ModelConfig {
  ModelFamily family = ModelFamily::kK3;
  std::string tensor_prefix;  // K3's text model is nested in a multimodal one.
  size_t vocab = 0;
  size_t hidden = 0;
  size_t context = 0;
  float norm_eps = 0;
  size_t residual_block = 0;             // Layers between saved residuals.
  std::vector<AttentionKind> attention;  // One entry per layer.

  KdaShape kda;
  bool kda_full_rank_gate = false;

  MlaShape mla;
  size_t mla_query_rank = 0;
  bool mla_output_gate = false;

  Activation activation;
  size_t dense_layers = 0;  // The leading layers; the rest have experts.
  size_t dense_hidden = 0;

  RouterShape router;
  size_t expert_latent = 0;
  bool expert_latent_norm = false;
  size_t expert_hidden = 0;
  size_t shared_hidden = 0;

  std::vector<TokenId> stop_ids;
  bool is_synthetic = false;  // Written by `synth`.

  size_t layers() const { return attention.size(); }
  size_t routed_layers() const { return layers() - dense_layers; }
  // Routed experts are numbered from 0 through all layers.
  size_t expert_count() const { return routed_layers() * router.experts; }
  size_t ExpertNumber(size_t layer, size_t expert) const {
    return (layer - dense_layers) * router.experts + expert;
  }
  // The width of an expert's input and output.
  size_t expert_width() const { return expert_latent > 0 ? expert_latent : hidden; }
  // How many of the layers before `end` are of that kind.
  size_t CountLayers(AttentionKind kind, size_t end) const;
  size_t CountLayers(AttentionKind kind) const { return CountLayers(kind, layers()); }
  // The widest row that a pass hands to a back end.
  size_t WidestRow() const;
  // Throws kInvalidInput.
  void RequireInVocabulary(TokenId token) const;
};

inline constexpr size_t kMaxConfigBytes = 4 * kMiB;

// Throws kCorrupt or kUnsupported, naming `source` and the key.
ModelConfig ParseConfig(std::string_view json_text, const std::string& source);

// Reads config.json, and adds the stop ids of generation_config.json if that exists.
ModelConfig LoadConfig(const std::filesystem::path& folder);

}  // namespace deltafin
