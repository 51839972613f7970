#include "weights/sharing/balancer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace deltafin {
namespace {

// A slow CPU's rates, until the real ones have been timed. That for experts is the lower, so that
// the CPU starts with some of each, and both are timed.
FadingRate GuessSpineRate(size_t rows) { return FadingRate(std::min(20e9, 40e9 / rows)); }
constexpr double kGuessedExpertBytesPerSecond = 12e9;

// A product may begin only at a multiple of kWidthStep rows.
size_t RoundRows(double rows, size_t all) {
  return rows >= all ? all : std::min<size_t>(std::lround(rows / kWidthStep) * kWidthStep, all);
}

}  // namespace

Balancer::Balancer(Loader& loader, size_t links, Dice dice)
    : loader_(loader), links_(links), dice_(std::move(dice)) {
  for (size_t rows = 1; rows <= kMostSharedRows; rows *= 2)
    cpu_rates_.push_back({GuessSpineRate(rows), FadingRate(kGuessedExpertBytesPerSecond)});
}

void Balancer::BeginPass(size_t rows, size_t exposed_bytes, size_t overlapped_bytes) {
  size_class_ = std::bit_width(std::min(rows, kMostSharedRows) - 1);
  spine_rate().ForgetIfStale();
  expert_rate().ForgetIfStale();
  loader_.UpdateRates();
  exposed_bytes_ = exposed_bytes;
  overlapped_bytes_ = overlapped_bytes;
}

size_t Balancer::ChooseLink(size_t bytes, const TierBytes& backlog_bytes) const {
  if (dice_) return std::min<size_t>(dice_() * links_, links_ - 1);
  std::vector<double> seconds(links_);
  for (size_t link = 0; link < links_; ++link)
    seconds[link] = (backlog_bytes[link] + bytes) / loader_.UploadBytesPerSecond(link);
  return std::ranges::min_element(seconds) - seconds.begin();
}

size_t Balancer::RowsToOffer(const MatrixShape& shape, bool is_overlapped) const {
  const double share = dice_ ? dice_() : is_overlapped ? Shares().overlapped : 1;
  return RoundRows(share * shape.rows, shape.rows);
}

size_t Balancer::RowsToKeep(const MatrixShape& shape, size_t link,
                            const Link::Progress& progress) const {
  const auto [arrived, started, offered] = progress;
  const double link_row_s = shape.row_bytes() / loader_.UploadBytesPerSecond(link);
  const double cpu_row_s = shape.row_bytes() / cpu_rates_[size_class_].spine.bytes_s();
  const size_t unsent = offered - started;
  // If the CPU ends last, the link goes on to the next matrix, but if the link does, the CPU idles.
  // So the chunks in flight count in full.
  const double cpu_later_s = (shape.rows - offered) * cpu_row_s - (started - arrived) * link_row_s;
  const double cpu_share =
      dice_ ? dice_() : CpuShareOf({unsent * link_row_s, unsent * cpu_row_s}, cpu_later_s);
  return RoundRows(offered - cpu_share * unsent, shape.rows);
}

size_t Balancer::ExpertsToUpload(size_t count, size_t bytes_each) {
  expert_bytes_ = count * bytes_each;
  experts_owed_ += (dice_ ? dice_() : Shares().experts) * count;
  const size_t uploads = std::min(static_cast<size_t>(experts_owed_), count);
  experts_owed_ -= uploads;
  return uploads;
}

bool Balancer::AreLinksQuicker() const {
  if (dice_) return dice_() < 0.5;
  return loader_.UploadBytesPerSecond(ChooseLink(1, {})) >
         cpu_rates_[size_class_].experts.bytes_s();
}

void Balancer::NoteMisses(size_t bytes) {
  // The spine is offered layers ahead, so its share must not swing with each layer's luck.
  constexpr double kLayersRemembered = 16;
  missed_bytes_ += (bytes - missed_bytes_) / kLayersRemembered;
}

LinkShares Balancer::Shares() const {
  double links_bytes_s = 0;
  for (size_t link = 0; link < links_; ++link) links_bytes_s += loader_.UploadBytesPerSecond(link);
  const auto cost = [&](size_t bytes, const FadingRate& cpu) {
    return Cost{bytes / links_bytes_s, bytes / cpu.bytes_s()};
  };
  const CpuRates& cpu = cpu_rates_[size_class_];
  return Balance({cost(exposed_bytes_, cpu.spine), cost(overlapped_bytes_, cpu.spine),
                  cost(expert_bytes_, cpu.experts), missed_bytes_ / loader_.ReadBytesPerSecond()});
}

}  // namespace deltafin
