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
      carry_{std::vector<double>(shares_.size())},
      signs_carry_(carry_),
      ends_(shares_.size()) {
  const double sum = std::accumulate(shares_.begin(), shares_.end(), 0.0);
  for (double& share : shares_) share = sum > 0 ? share / sum : 1.0 / shares_.size();
}

std::vector<Stripe> Striper::Place(size_t payload_bytes, size_t largest_stripe_bytes) {
  return PlaceWith(carry_, payload_bytes, largest_stripe_bytes);
}

std::vector<Stripe> Striper::PlaceItem(const Item& item, size_t payload_bytes) {
  const size_t largest_bytes = item.largest_stripe_bytes();
  if (item.form != Item::Form::kCoded || payload_bytes == 0)
    return Place(payload_bytes, largest_bytes);
  std::vector<Stripe> stripes = Place(item.signs_offset(), largest_bytes);
  for (Stripe& stripe : PlaceWith(signs_carry_, payload_bytes - item.signs_offset(), largest_bytes))
    stripes.push_back(std::move(stripe));
  return stripes;
}

std::vector<Stripe> Striper::PlaceWith(Carry& carry, size_t payload_bytes,
                                       size_t largest_stripe_bytes) {
  const size_t blocks = DivideUp(payload_bytes, io::kBlockBytes);
  carry.owed_copied_blocks += copies_ * blocks;
  const auto copied = std::min(blocks, static_cast<size_t>(carry.owed_copied_blocks));
  carry.owed_copied_blocks -= copied;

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
  const std::vector<size_t> runs = ShareBlocks(carry.owed_blocks, blocks - copied);
  for (size_t drive = 0; drive < runs.size(); ++drive) {
    cut(runs[drive], largest_stripe_bytes,
        [&](size_t bytes) { return std::vector{Take(drive, bytes)}; });
  }
  cut(copied, std::min(largest_stripe_bytes, kLargestCopiedStripeBytes), [&](size_t bytes) {
    std::vector<io::FilePosition> places(ends_.size());
    for (size_t i = 0; i < places.size(); ++i) {
      places[i] = Take((carry.next_first_copy + i) % places.size(), bytes);
    }
    ++carry.next_first_copy;
    return places;
  });
  return stripes;
}

std::vector<size_t> Striper::ShareBlocks(std::vector<double>& owed_blocks, size_t blocks) const {
  std::vector<size_t> runs(shares_.size());
  const auto give = [&](size_t drive, size_t count) {
    runs[drive] += count;
    owed_blocks[drive] -= count;
  };
  size_t left = blocks;
  for (size_t drive = 0; drive < runs.size(); ++drive) {
    owed_blocks[drive] += shares_[drive] * blocks;
    give(drive, std::min(left, static_cast<size_t>(std::max(owed_blocks[drive], 0.0))));
    left -= runs[drive];
  }
  for (; left > 0; --left) give(std::ranges::max_element(owed_blocks) - owed_blocks.begin(), 1);
  return runs;
}

io::FilePosition Striper::Take(size_t drive, size_t bytes) {
  return {drive, std::exchange(ends_[drive], ends_[drive] + RoundUp(bytes, io::kBlockBytes))};
}

}  // namespace deltafin::store
