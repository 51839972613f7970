#include "measure/model/arm_summary.h"

#include <algorithm>

namespace deltafin::measure {
namespace {

double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

PhaseSummary SummarizePhase(const ArmReport& arm, const SupplyRates& supply, Phase ArmRun::* which,
                            double count) {
  std::vector<Phase> phases;
  std::vector<double> seconds;
  for (const ArmRun& run : arm.runs) {
    phases.push_back(run.*which);
    seconds.push_back(phases.back().seconds() / count);
  }
  std::ranges::sort(phases, {}, &Phase::seconds);
  const Phase& middle = phases[phases.size() / 2];
  PhaseSummary summary = {.seconds = Spread::Of(seconds),
                          .time = middle.time,
                          .needed_bytes = middle.needed_bytes / count,
                          .uploaded_bytes = middle.uploaded_bytes / count,
                          .cache_hit_rate = Ratio(middle.expert_hits, middle.expert_uses),
                          .prefetches = middle.prefetches / count,
                          .prefetches_used = middle.prefetches_used / count};
  for (double& part : summary.time) part /= count;
  summary.drives_s = Ratio(summary.needed_bytes / 1e9, arm.drive_gb_s);
  summary.uploads_s = Ratio(summary.uploaded_bytes / 1e9, supply.upload_gb_s);
  return summary;
}

}  // namespace

Spread Spread::Of(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t count = values.size();
  return {(values[(count - 1) / 2] + values[count / 2]) / 2, values.front(), values.back()};
}

ArmSummary Summarize(const ArmReport& arm, const SupplyRates& supply) {
  ArmSummary summary = {SummarizePhase(arm, supply, &ArmRun::prompt, 1)};
  if (const size_t later_tokens = (arm.arm.new_tokens - 1) * arm.arm.requests; later_tokens > 0) {
    summary.token = SummarizePhase(arm, supply, &ArmRun::decoding, later_tokens);
  }
  return summary;
}

}  // namespace deltafin::measure
