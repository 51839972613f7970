#include "measure/model/route_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace deltafin::measure {
namespace {

// A binomial with its steps filled in. It is several times faster than an exact Gaussian and, with
// no call to the maths library, the same on every system.
double NextGaussian(RandomStream& random) {
  constexpr int kCoins = 52;
  constexpr uint64_t kSteps = uint64_t{1} << (64 - kCoins);
  const uint64_t bits = random.NextBits();
  const double within_step = (static_cast<double>(bits % kSteps) + 0.5) / kSteps;
  const double centred = std::popcount(bits / kSteps) + within_step - (kCoins + 1) / 2.0;
  return centred * (1 / std::sqrt(kCoins / 4.0 + 1 / 12.0));
}

}  // namespace

RouteModel::RouteModel(const RoutedShape& shape, const TextKind& text, uint64_t seed)
    : text_(text), top_k_(shape.top_k), scores_(shape.experts), order_(shape.experts) {
  DELTAFIN_ASSERT(shape.top_k <= shape.experts);
  for (size_t index = 0; index < shape.layers; ++index) {
    layers_.push_back({RandomStream(seed, index), std::vector<Expert>(shape.experts)});
    for (Expert& expert : layers_.back().experts) {
      expert.fixed = NextGaussian(layers_.back().random);
    }
  }
  StartText();
}

std::span<const uint32_t> RouteModel::Next(size_t layer) {
  const auto renewal = [](double correlation) { return std::sqrt(1 - correlation * correlation); };
  const double slow_renewal = renewal(text_.slow_correlation);
  const double fast_renewal = renewal(text_.fast_correlation);
  const double fixed = std::sqrt(text_.fixed_share);
  const double slow = std::sqrt(text_.slow_share);
  const double fast = std::sqrt(text_.fast_share);
  const double fresh = std::sqrt(1 - text_.fixed_share - text_.slow_share - text_.fast_share);

  auto& [random, experts] = layers_.at(layer);
  for (size_t index = 0; index < experts.size(); ++index) {
    Expert& expert = experts[index];
    expert.slow = text_.slow_correlation * expert.slow + slow_renewal * NextGaussian(random);
    expert.fast = text_.fast_correlation * expert.fast + fast_renewal * NextGaussian(random);
    scores_[index] = fixed * expert.fixed + slow * expert.slow + fast * expert.fast +
                     fresh * NextGaussian(random);
  }
  std::iota(order_.begin(), order_.end(), 0);
  std::partial_sort(order_.begin(), order_.begin() + top_k_, order_.end(),
                    [&](uint32_t a, uint32_t b) { return scores_[a] > scores_[b]; });
  return std::span(order_).first(top_k_);
}

RouteModel RouteModel::Branch(uint64_t seed) const {
  RouteModel branch = *this;
  for (Layer& layer : branch.layers_) layer.random = RandomStream(layer.random.NextBits(), seed);
  return branch;
}

void RouteModel::StartText() {
  for (auto& [random, experts] : layers_) {
    for (Expert& expert : experts) {
      expert.slow = NextGaussian(random);
      expert.fast = NextGaussian(random);
    }
  }
}

}  // namespace deltafin::measure
