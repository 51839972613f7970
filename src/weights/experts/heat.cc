#include "weights/experts/heat.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace deltafin {
namespace {

struct Horizon {
  double half_life_tokens;
  double weight;
};

// The shortest span decides in a small cache, and the longest in a large one. They were chosen on
// synthetic routes, where the optimum is flat.
constexpr std::array kBlend = {Horizon{0.7, 1.0}, Horizon{6, 0.7}, Horizon{40, 0.6}};
constexpr double kAllRunsWeight = 0.4;
// Keeps the first tokens of the first run from passing for a long record.
constexpr double kDoubtTokens = 64;
// Decaying further would reach the denormal numbers, which are slow.
constexpr float kNegligibleRate = 1e-20f;

}  // namespace

Heat::Heat(const RoutedShape& shape)
    : shape_(shape),
      rates_(shape.expert_count()),
      all_uses_(shape.expert_count()),
      new_uses_(shape.expert_count()),
      all_tokens_(shape.layers, kDoubtTokens) {
  static_assert(kBlend.size() == kSpans);
  // K3's best choice returns for the next token over three times as often as its sixteenth.
  for (size_t rank = 1; rank <= shape.top_k; ++rank) rank_weights_.push_back(1 / std::sqrt(rank));
  const float total = std::accumulate(rank_weights_.begin(), rank_weights_.end(), 0.0f);
  for (float& weight : rank_weights_) weight *= shape.top_k / total;
}

void Heat::Remember(std::span<const uint32_t> uses) {
  DELTAFIN_ASSERT(uses.size() == all_uses_.size());
  for (size_t number = 0; number < uses.size(); ++number) {
    all_uses_[number] += uses[number];
    all_tokens_[number / shape_.experts] += static_cast<double>(uses[number]) / shape_.top_k;
  }
}

std::vector<uint32_t> Heat::AllUses() const {
  std::vector<uint32_t> uses(all_uses_.size());
  std::ranges::transform(all_uses_, uses.begin(),
                         [](uint64_t count) { return std::min<uint64_t>(count, UINT32_MAX); });
  return uses;
}

void Heat::Record(size_t layer, std::span<const uint32_t> routes, std::span<const RowRun> runs) {
  const size_t first = layer * shape_.experts;
  const size_t tokens = routes.size() / shape_.top_k;
  const RowRun lone = {.rows = tokens};
  if (runs.empty()) runs = {&lone, 1};
  // Sequences go on side by side, so the last row of each is equally recent.
  const size_t steps = std::ranges::max(runs, {}, &RowRun::rows).rows;
  const auto rates = std::span(rates_).subspan(first, shape_.experts);
  for (size_t span = 0; span < kSpans; ++span) {
    const double decay = std::exp2(-1 / kBlend[span].half_life_tokens);
    const auto left = static_cast<float>(std::pow(decay, steps));
    for (auto& rate : rates) rate[span] = rate[span] < kNegligibleRate ? 0 : rate[span] * left;

    size_t start = 0;
    for (const RowRun& run : runs) {
      double gain = (1 - decay) * kBlend[span].weight / runs.size();
      for (size_t token = start + run.rows; token-- > start && gain > kNegligibleRate;) {
        for (size_t rank = 0; rank < shape_.top_k; ++rank) {
          rates[routes[token * shape_.top_k + rank]][span] += gain * rank_weights_[rank];
        }
        gain *= decay;
      }
      start += run.rows;
    }
  }
  for (const uint32_t expert : routes) {
    ++all_uses_[first + expert];
    ++new_uses_[first + expert];
  }
  all_tokens_[layer] += tokens;
}

float Heat::Score(size_t layer, size_t expert) const {
  const size_t number = layer * shape_.experts + expert;
  const float all_runs = kAllRunsWeight * all_uses_[number] / all_tokens_[layer];
  return std::accumulate(rates_[number].begin(), rates_[number].end(), all_runs);
}

std::vector<uint32_t> Heat::TakeNewUses() {
  return std::exchange(new_uses_, std::vector<uint32_t>(new_uses_.size()));
}

}  // namespace deltafin
