#include "plan/displacement.h"

#include <algorithm>

#include "runtime/loaded_model.h"
#include "weights/experts/hit_rate.h"

namespace deltafin::plan {

double DisplacementCost(LoadedModel& model, size_t bytes) {
  const ModelConfig& config = model.config();
  Weights& weights = model.weights();
  const size_t displaced = bytes - std::min(bytes, model.backend().pool().spare_bytes());
  if (displaced == 0) return 0;
  const double expert_bytes =
      config.expert_count() > 0 ? model.catalog().UsualExpert().layout.bytes : 0;
  const auto missed_bytes = [&](double cache_bytes) {
    const double hit_rate = PredictHitRate(cache_bytes / (expert_bytes * config.expert_count()));
    return (1 - hit_rate) * expert_bytes * config.routed_layers() * config.router.top_k;
  };
  size_t cache_bytes = 0;
  for (size_t tier = 0; tier < model.backend().tiers().size(); ++tier)
    cache_bytes += weights.CachedExpertBytes(tier);

  // Freed bytes would go to the spine first.
  const size_t streamed = weights.spine().NonResidentBytes(0);
  const size_t for_spine = std::min(displaced, streamed);
  const double now = streamed + missed_bytes(cache_bytes);
  const double without = streamed - for_spine + missed_bytes(cache_bytes + displaced - for_spine);
  return now > 0 ? 1 - without / now : 0;
}

}  // namespace deltafin::plan
