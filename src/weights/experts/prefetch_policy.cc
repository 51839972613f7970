#include "weights/experts/prefetch_policy.h"

#include <algorithm>
#include <utility>

namespace deltafin {
namespace {

// A wrong prefetch is stopped within a step, so it takes from needed reads at most a third of the
// time that a right one gains.
constexpr double kLeastPrecision = 0.25;

constexpr double kLayerMemoryTries = 16;
constexpr double kModelMemoryTries = 128;
// A layer's record starts as if it had this many tries at the precision of all layers.
constexpr double kBorrowedTries = 1.5;

// Rests begin after that many fruitless passes, and double up to 32 passes.
constexpr size_t kFreeFailures = 3;
constexpr size_t kMostFailures = kFreeFailures + 5;

}  // namespace

void PrefetchPolicy::Record::Add(bool is_right, double memory_tries) {
  const double fade = 1 - 1 / memory_tries;
  tries = tries * fade + 1;
  successes = successes * fade + (is_right ? 1 : 0);
}

PrefetchPolicy::PrefetchPolicy(const RoutedShape& shape)
    : by_rank_(shape.top_k), layers_(shape.layers, Layer{by_rank_}), depth_(shape.top_k) {}

bool PrefetchPolicy::ShouldPredict(size_t layer) {
  size_t& rest_passes = layers_[layer].rest_passes;
  if (rest_passes == 0) return true;
  --rest_passes;
  return false;
}

std::vector<uint32_t> PrefetchPolicy::Choose(
    size_t layer, std::span<const uint32_t> predicted,
    const std::function<bool(uint32_t expert)>& is_cached) {
  predicted_layer_ = layer;
  predictions_.clear();
  std::vector<uint32_t> chosen;
  const size_t top_k = by_rank_.size();
  const size_t most = depth_ * (predicted.size() / top_k);
  for (size_t rank = 0; rank < top_k; ++rank) {
    const bool is_precise = Precision(layer, rank) > kLeastPrecision;
    for (size_t at = rank; at < predicted.size(); at += top_k) {
      const uint32_t expert = predicted[at];
      if (is_cached(expert) || std::ranges::count(predictions_, expert, &Prediction::expert) > 0)
        continue;
      const bool pays = is_precise && chosen.size() < most;
      predictions_.push_back({expert, rank, pays});
      if (pays) chosen.push_back(expert);
    }
  }
  return chosen;
}

void PrefetchPolicy::LearnFromWait(bool has_waited_for_reads) {
  // The depth settles where half of the layers wait. There, one more prefetch saves about as much
  // time as its risk of being wrong costs.
  depth_ = std::clamp<size_t>(has_waited_for_reads ? depth_ + 1 : depth_ - 1, 1, by_rank_.size());
}

void PrefetchPolicy::Learn(size_t layer, std::span<const uint32_t> routes) {
  if (std::exchange(predicted_layer_, std::nullopt) != layer) return;
  Layer& record = layers_[layer];
  bool was_fruitful = false;
  for (const Prediction& prediction : predictions_) {
    const bool is_right = std::ranges::count(routes, prediction.expert) > 0;
    by_rank_[prediction.rank].Add(is_right, kModelMemoryTries);
    record.by_rank[prediction.rank].Add(is_right, kLayerMemoryTries);
    // The likeliest counts even if it was turned down, so that a layer can earn its way back.
    was_fruitful |= is_right && (prediction.is_chosen || &prediction == predictions_.data());
  }
  if (was_fruitful) {
    record.failures /= 2;
    return;
  }
  record.failures = std::min(record.failures + 1, kMostFailures);
  if (record.failures > kFreeFailures) {
    record.rest_passes = size_t{1} << (record.failures - kFreeFailures);
  }
}

double PrefetchPolicy::Precision(size_t layer, size_t rank) const {
  const Record& all = by_rank_[rank];
  const Record& own = layers_[layer].by_rank[rank];
  const double expected = all.successes / (all.tries + 1);
  return (own.successes + kBorrowedTries * expected) / (own.tries + kBorrowedTries);
}

}  // namespace deltafin
