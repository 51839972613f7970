#include "store/striper.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/sizes.h"
#include "io/disk/disk.h"

namespace deltafin::store {
namespace {

// Mirrored stripes are short, so that they can even out the drives' finishing times.
constexpr size_t kLargestCopiedStripeBytes = kMiB;

}  // namespace

Striper::Striper(std::vector<double> shares, double copies)
    : shares_(std::move(shares)),
      copies_(copies),
      owed_blocks_(shares_.size()),
      ends_(shares_.size()) {
  const double sum = std::accumulate(shares_.begin(), shares_.end(), 0.0);
  for (double& share : shares_) share = sum > 0 ? share / sum : 1.0 / shares_.size();
}

std::vector<Stripe> Striper::Place(size_t payload_bytes, size_t largest_stripe_bytes) {
  const size_t blocks = DivideUp(payload_bytes, io::kBlockBytes);
  owed_copied_blocks_ += copies_ * blocks;
  const auto copied = std::min(blocks, static_cast<size_t>(owed_copied_blocks_));
  owed_copied_blocks_ -= copied;

  std::vector<Stripe> stripes;
  size_t left = payload_bytes;
  // Cuts a run into nearly equal stripes, since a short read costs almost as much as a long one.
  const auto cut = [&](size_t run_blocks, size_t largest_bytes, const auto& place) {
    for (size_t count = DivideUp(run_blocks * io::kBlockBytes, largest_bytes); count > 0; --count) {
      const size_t stripe_blocks = DivideUp(run_blocks, count);
      const size_t bytes = std::min(left, stripe_blocks * io::kBlockBytes);
      stripes.push_back({.bytes = bytes, .places = place(bytes)});
      run_blocks -= stripe_blocks;
      left -= bytes;
    }
  };
  const std::vector<size_t> runs = ShareBlocks(blocks - copied);
  for (size_t drive = 0; drive < runs.size(); ++drive) {
    cut(runs[drive], largest_stripe_bytes,
        [&](size_t bytes) { return std::vector{Take(drive, bytes)}; });
  }
  cut(copied, std::min(largest_stripe_bytes, kLargestCopiedStripeBytes), [&](size_t bytes) {
    std::vector<io::FilePosition> places(ends_.size());
    for (size_t i = 0; i < places.size(); ++i) {
      places[i] = Take((next_first_copy_ + i) % places.size(), bytes);
    }
    ++next_first_copy_;
    return places;
  });
  return stripes;
}

std::vector<size_t> Striper::ShareBlocks(size_t blocks) {
  std::vector<size_t> runs(shares_.size());
  const auto give = [&](size_t drive, size_t count) {
    runs[drive] += count;
    owed_blocks_[drive] -= count;
  };
  size_t left = blocks;
  for (size_t drive = 0; drive < runs.size(); ++drive) {
    owed_blocks_[drive] += shares_[drive] * blocks;
    give(drive, std::min(left, static_cast<size_t>(std::max(owed_blocks_[drive], 0.0))));
    left -= runs[drive];
  }
  for (; left > 0; --left) give(std::ranges::max_element(owed_blocks_) - owed_blocks_.begin(), 1);
  return runs;
}

io::FilePosition Striper::Take(size_t drive, size_t bytes) {
  return {drive, std::exchange(ends_[drive], ends_[drive] + RoundUp(bytes, io::kBlockBytes))};
}

}  // namespace deltafin::store
