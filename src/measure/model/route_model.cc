#include "measure/model/route_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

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

RouteModel::RouteModel(size_t experts, size_t top_k, const TextKind& text, RandomStream random)
    : text_(text),
      top_k_(top_k),
      random_(random),
      experts_(experts),
      scores_(experts),
      order_(experts) {
  DELTAFIN_ASSERT(top_k <= experts);
  for (Expert& expert : experts_) expert.fixed = NextGaussian(random_);
  StartText();
}

std::span<const uint32_t> RouteModel::Next() {
  const auto renewal = [](double correlation) { return std::sqrt(1 - correlation * correlation); };
  const double slow_renewal = renewal(text_.slow_correlation);
  const double fast_renewal = renewal(text_.fast_correlation);
  const double fixed = std::sqrt(text_.fixed_share);
  const double slow = std::sqrt(text_.slow_share);
  const double fast = std::sqrt(text_.fast_share);
  const double fresh = std::sqrt(1 - text_.fixed_share - text_.slow_share - text_.fast_share);

  for (size_t index = 0; index < experts_.size(); ++index) {
    Expert& expert = experts_[index];
    expert.slow = text_.slow_correlation * expert.slow + slow_renewal * NextGaussian(random_);
    expert.fast = text_.fast_correlation * expert.fast + fast_renewal * NextGaussian(random_);
    scores_[index] = fixed * expert.fixed + slow * expert.slow + fast * expert.fast +
                     fresh * NextGaussian(random_);
  }
  std::iota(order_.begin(), order_.end(), 0);
  std::partial_sort(order_.begin(), order_.begin() + top_k_, order_.end(),
                    [&](uint32_t a, uint32_t b) {
                      return std::pair(-scores_[a], a) < std::pair(-scores_[b], b);
                    });
  return std::span(order_).first(top_k_);
}

RouteModel RouteModel::Branch(uint64_t seed) const {
  RouteModel branch = *this;
  branch.random_ = RandomStream(branch.random_.NextBits(), seed);
  return branch;
}

void RouteModel::StartText() {
  for (Expert& expert : experts_) {
    expert.slow = NextGaussian(random_);
    expert.fast = NextGaussian(random_);
  }
}

}  // namespace deltafin::measure
