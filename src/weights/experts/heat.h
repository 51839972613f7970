#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "format/config/config.h"
#include "weights/experts/row_run.h"

namespace deltafin {

// The routed experts' counts. Layers are the MoE ones, from 0, and an expert's number runs through
// all layers.
struct RoutedShape {
  size_t layers = 0;
  size_t experts = 0;  // In each layer.
  size_t top_k = 0;

  size_t expert_count() const { return layers * experts; }
};

inline RoutedShape RoutedShapeOf(const ModelConfig& config) {
  return {config.routed_layers(), config.router.experts, config.router.top_k};
}

// How likely each expert is to be used soon: a blend of its rates of use over spans from a token to
// all runs. Recency alone would not do: layers come round in a cycle, so it never hits in less than
// one token's experts.
class Heat {
 public:
  explicit Heat(const RoutedShape& shape);

  // Adds each expert's uses in earlier runs.
  void Remember(std::span<const uint32_t> uses);

  // Each expert's uses in all runs, as Remember takes them.
  std::vector<uint32_t> AllUses() const;

  // `routes` has top_k experts for each token, best first. Without `runs` they are of one
  // sequence. Only this layer's scores change.
  void Record(size_t layer, std::span<const uint32_t> routes, std::span<const RowRun> runs = {});

  // Higher is hotter.
  float Score(size_t layer, size_t expert) const;

  // Each expert's uses in this run since the last call.
  std::vector<uint32_t> TakeNewUses();

 private:
  static constexpr size_t kSpans = 3;

  RoutedShape shape_;
  std::vector<float> rank_weights_;
  std::vector<std::array<float, kSpans>> rates_;
  std::vector<uint64_t> all_uses_;
  std::vector<uint32_t> new_uses_;
  std::vector<double> all_tokens_;  // For each layer.
};

}  // namespace deltafin
