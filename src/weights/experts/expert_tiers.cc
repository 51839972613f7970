#include "weights/experts/expert_tiers.h"

#include <algorithm>
#include <vector>

namespace deltafin {

void ChooseExpertTiers(std::span<ExpertUse* const> uses, TieredCache& cache, WorkSharing& sharing) {
  if (uses.empty()) return;
  const size_t ram = cache.ram_tier();
  const size_t bytes = uses.front()->stored.layout.bytes;
  TierBytes backlog_bytes{};
  size_t uploads = 0;
  const auto upload = [&](ExpertUse& use, size_t tier) {
    use.tier = tier;
    backlog_bytes[tier] += bytes;
    ++uploads;
  };

  std::vector<ExpertUse*> free_to_place;
  for (ExpertUse* use : uses) {
    use->tier = use->lease.resident_tier.value_or(ram);
    if (use->tier != ram) continue;
    if (const size_t wanted = cache.WouldKeepIn(use->lease).value_or(ram); wanted != ram) {
      upload(*use, wanted);
    } else {
      free_to_place.push_back(use);
    }
  }
  const size_t share = sharing.ExpertsToUpload(uploads + free_to_place.size(), bytes);
  if (sharing.AreLinksQuicker()) std::ranges::reverse(free_to_place);
  for (ExpertUse* use : free_to_place) {
    if (uploads < share) upload(*use, sharing.ChooseLink(bytes, backlog_bytes));
  }
}

}  // namespace deltafin
