#include "store/layout/expert_sizes.h"

#include <algorithm>

#include "store/layout/item_reads.h"

namespace deltafin::store {
namespace {

constexpr size_t kNotCoded = SIZE_MAX;
constexpr size_t kExpertsPerOutlier = 200;
// Experts that have yet to be fetched are allowed to be larger by this fraction.
constexpr size_t kSlackDivisor = 200;

}  // namespace

void ExpertSizes::Add(size_t group, const Item& expert) {
  has_absent_ |= !expert.is_present();
  // An evicted expert keeps its size in its record.
  if (expert.form == Item::Form::kCoded && expert.coded_bytes == 0) {
    ++groups_[group].unknown;
    return;
  }
  ++groups_[group].known;
  coded_bytes_.push_back(expert.form == Item::Form::kCoded ? expert.coded_bytes : kNotCoded);
}

StoredWeights ExpertSizes::Usual() const {
  // Layers differ, so a sample must have some of each.
  bool is_sample = false;
  for (const auto& [group, counts] : groups_) {
    if (counts.known == 0) return TypicalExpert(plain_);
    is_sample |= counts.unknown > 0;
  }
  if (coded_bytes_.size() < (is_sample ? kExpertsPerOutlier : 1)) return TypicalExpert(plain_);

  std::vector<size_t> sizes = coded_bytes_;
  const auto usual = sizes.end() - 1 - static_cast<ptrdiff_t>(sizes.size() / kExpertsPerOutlier);
  std::ranges::nth_element(sizes, usual);
  if (*usual == kNotCoded) return TypicalExpert(plain_);
  const size_t slack = is_sample ? *usual / kSlackDivisor : 0;
  return CodedExpertOfSize(plain_, std::min(*usual + slack, plain_.bytes));
}

size_t ExpertSizes::LargestBytes() const {
  const size_t largest =
      has_absent_ || coded_bytes_.empty() ? kNotCoded : std::ranges::max(coded_bytes_);
  return largest == kNotCoded ? RoomForExpert(plain_)
                              : CodedExpertOfSize(plain_, largest).layout.bytes;
}

}  // namespace deltafin::store
