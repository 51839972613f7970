#include "cluster/own_part.h"

#include <algorithm>
#include <ranges>

#include "base/activity.h"
#include "base/stopwatch.h"
#include "cluster/dispatch.h"

namespace deltafin::cluster {

size_t RoutedLayerAfter(const ModelConfig& config, size_t layer, size_t steps) {
  return config.dense_layers + (layer - config.dense_layers + steps) % config.routed_layers();
}

OwnPart::OwnPart(LocalExperts& experts, const io::Reader& reader, const ExpertRequest& request,
                 std::span<const uint32_t> own)
    : experts_(experts), reader_(reader), layer_(request.layer), demand_before_(reader.Demand()) {
  experts.Request(request, [&](size_t number) { return std::ranges::binary_search(own, number); });
}

void OwnPart::Prefetch(std::span<const uint32_t> predicted, std::span<const uint32_t> own) {
  if (!experts_.WantsPrediction()) return;
  experts_.Prefetch(predicted,
                    [&](size_t number) { return std::ranges::binary_search(own, number); });
}

Report OwnPart::Finish(const std::function<void(const JobsByTier&)>& run) {
  const ScopedActivity computing(Activity::kExperts);
  Report report;
  while (const JobsByTier* batch = experts_.NextBatch()) {
    const Stopwatch clock;
    run(*batch);
    report.running.seconds += clock.seconds();
    for (const ExpertJob& job : *batch | std::views::join)
      report.running.amount += WorkOf(job.choices.size());
  }
  const io::ReadDemand after = reader_.Demand();
  const Catalog& catalog = experts_.catalog();
  report.counts = experts_.counts();
  report.reading = {static_cast<double>(after.bytes - demand_before_.bytes) /
                        catalog.UsualExpert().stored_bytes(),
                    after.seconds - demand_before_.seconds};
  for (size_t steps = 1; steps <= Report::kLayersAhead; ++steps) {
    const std::vector<Readiness> more =
        experts_.Survey(RoutedLayerAfter(catalog.config, layer_, steps));
    report.readiness.insert(report.readiness.end(), more.begin(), more.end());
  }
  return report;
}

}  // namespace deltafin::cluster
