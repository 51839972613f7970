#include "cluster/own_part.h"

#include "base/stopwatch.h"
#include "cluster/dispatch.h"

namespace deltafin::cluster {

size_t RoutedLayerAfter(const ModelConfig& config, size_t layer, size_t steps) {
  return config.dense_layers + (layer - config.dense_layers + steps) % config.routed_layers();
}

Report RunOwnPart(LocalExperts& experts, const io::Reader& reader, ExpertCall call) {
  Report report;
  call.run_jobs = [&report, run = std::move(call.run_jobs)](std::span<const ExpertJob> jobs) {
    const Stopwatch clock;
    run(jobs);
    report.running.seconds += clock.seconds();
    for (const ExpertJob& job : jobs) report.running.amount += WorkOf(job.choices.size());
  };
  const io::ReadDemand before = reader.Demand();
  experts.Run(call);
  const io::ReadDemand after = reader.Demand();

  const Catalog& catalog = experts.catalog();
  report.counts = experts.counts();
  report.reading = {static_cast<double>(after.bytes - before.bytes) / catalog.LargestExpertBytes(),
                    after.seconds - before.seconds};
  for (size_t steps = 1; steps <= Report::kLayersAhead; ++steps) {
    const std::vector<Readiness> more =
        experts.Survey(RoutedLayerAfter(catalog.config, call.layer, steps));
    report.readiness.insert(report.readiness.end(), more.begin(), more.end());
  }
  return report;
}

}  // namespace deltafin::cluster
