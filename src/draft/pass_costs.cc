#include "draft/pass_costs.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "plan/pass_time.h"

namespace deltafin::draft {
namespace {

constexpr size_t kLeastPlainPasses = 2;
constexpr size_t kMostPlainPasses = 5;
constexpr size_t kPassesBetweenPlain = 16;
constexpr size_t kWidening = 4;  // Times the widest recent pass, so a wrong estimate is cheap.

constexpr double kUsualShare = 0.8;
constexpr double kLeastShare = 0.02;
constexpr double kWeightOfExpectation = 0.3;  // The prior weighs as much as two narrow passes.
// Measurements fade, so that a width which was found too slow is in time tried again.
constexpr double kKeptOfAnOctave = 0.98;
constexpr double kKeptOfAll = 0.996;
// The most that a row can cost, in plain passes. More was a stall, unrelated to the width.
constexpr double kDearestRow = 2;

size_t OctaveOf(size_t rows) { return std::bit_width(rows - 1); }

}  // namespace

double PassCosts::Fit::Slope(double expected) const {
  return (products + kWeightOfExpectation * expected) / (squares + kWeightOfExpectation);
}

double PassCosts::Spread(size_t rows) const {
  return router_.top_k < router_.experts
             ? plan::ExpectDistinctExperts(router_, rows) / router_.top_k
             : rows;
}

void PassCosts::Record(std::span<const size_t> rows, double seconds) {
  for (Fit& fit : octaves_) fit.Fade(kKeptOfAnOctave);
  all_.Fade(kKeptOfAll);
  const size_t widest = std::ranges::max(rows);
  if (widest == 1) {
    plain_seconds_.push_back(seconds / rows.size());
    if (plain_seconds_.size() > kMostPlainPasses) plain_seconds_.pop_front();
    passes_since_plain_ = 0;
    widest_ = std::max(1.0, widest_ * kKeptOfAnOctave);
    return;
  }
  ++passes_since_plain_;
  widest_ = std::max<double>(widest_, widest);
  const std::optional<double> plain = PlainSeconds();
  if (!plain) return;
  double spread = 0;
  for (const size_t each : rows) spread += Spread(each) / rows.size();
  // Both are divided by the spread, since the noise grows with the pass.
  const double growth = (spread - 1) / spread;
  const double extra =
      (std::min(seconds / rows.size() / *plain, kDearestRow * widest) - 1) / spread;
  all_.Add(growth, extra);
  octaves_.at(OctaveOf(widest)).Add(growth, extra);
}

// The median, or the lower of two, since a pass may also have loaded the spine.
std::optional<double> PassCosts::PlainSeconds() const {
  if (plain_seconds_.size() < kLeastPlainPasses) return std::nullopt;
  std::vector<double> sorted(plain_seconds_.begin(), plain_seconds_.end());
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

double PassCosts::Relative(size_t rows) const {
  const double share = octaves_.at(OctaveOf(rows)).Slope(all_.Slope(kUsualShare));
  return 1 + std::max(share, kLeastShare) * (Spread(rows) - 1);
}

size_t PassCosts::AllowedRows() const {
  const bool is_plain_due =
      plain_seconds_.size() < kLeastPlainPasses || passes_since_plain_ >= kPassesBetweenPlain;
  return is_plain_due ? 1 : static_cast<size_t>(kWidening * widest_);
}

}  // namespace deltafin::draft
