#include "weights/heat.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace deltafin {
namespace {

constexpr double kHalfLifeTokens = 4;

}  // namespace

Heat::Heat(size_t experts) : scores_(experts, -std::numeric_limits<double>::infinity()) {}

void Heat::RecordUse(size_t expert_number, size_t time) {
  double& score = scores_[expert_number];
  const double use = static_cast<double>(time) / kHalfLifeTokens;
  score = std::max(score, use) + std::log2(1 + std::exp2(-std::abs(score - use)));
}

}  // namespace deltafin
