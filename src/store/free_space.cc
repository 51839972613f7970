#include "store/free_space.h"

#include <algorithm>
#include <utility>

#include "base/sizes.h"
#include "io/disk/disk.h"

namespace deltafin::store {

FreeSpace::FreeSpace(const GroupIndex& index) : gaps_(index.header().files.size()) {
  std::vector<std::vector<Run>> taken(gaps_.size());
  for (size_t number = 0; number < index.size(); ++number) {
    for (const Stripe& stripe : index.At(number).stripes) {
      for (const auto& [file, offset] : stripe.places) {
        taken[file].push_back({offset, offset + RoundUp(stripe.bytes, io::kBlockBytes)});
      }
    }
  }
  for (size_t file = 0; file < gaps_.size(); ++file) {
    std::ranges::sort(taken[file], {}, &Run::first);
    uint64_t end = 0;
    for (const Run& run : taken[file]) {
      if (run.first > end) gaps_[file].push_back({end, run.first});
      end = std::max(end, run.end);
    }
    gaps_[file].push_back({end, UINT64_MAX});
  }
}

uint64_t FreeSpace::Take(size_t file, size_t bytes) {
  const uint64_t room = RoundUp(bytes, io::kBlockBytes);
  Run& gap = *std::ranges::find_if(gaps_[file],
                                   [&](const Run& run) { return run.end - run.first >= room; });
  return std::exchange(gap.first, gap.first + room);
}

bool FreeSpace::IsFree(const io::FilePosition& place, size_t bytes) const {
  const std::vector<Run>& gaps = gaps_[place.file];
  const Run& gap = *std::ranges::upper_bound(gaps, place.offset, {}, &Run::end);
  return gap.first <= place.offset && place.offset + bytes <= gap.end;
}

}  // namespace deltafin::store
