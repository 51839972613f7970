#include "plan/expert_work.h"

#include <algorithm>
#include <cmath>

#include "weights/experts/hit_rate.h"

namespace deltafin::plan {
namespace {

// The hit rate of caches that hold `experts` between them.
double HitRateIn(const ModelConfig& config, const PassOutline& pass, size_t experts) {
  if (pass.is_first) return 0;
  const double share = std::min(1.0, static_cast<double>(experts) / config.expert_count());
  return pass.rows == 1 ? PredictHitRate(share, pass.routes) : share;
}

void SpreadOverHosts(const ModelConfig& config, const Speeds& speeds, const PassOutline& pass,
                     size_t cached_on_first, ExpertWork& work) {
  const size_t hosts = speeds.network.hosts;
  const LayerSpread spread = ExpectSpread(
      speeds.network, {config.router.experts, static_cast<size_t>(std::lround(work.count)),
                       HitRateIn(config, pass, hosts * cached_on_first),
                       HitRateIn(config, pass, hosts * speeds.others.cached_experts)});
  const double rows_bytes = pass.rows * config.expert_width() * sizeof(float);
  work.count = spread.most_experts;
  work.reads = spread.most_reads;
  work.input_bytes = spread.other_hosts * rows_bytes;
  work.output_bytes = spread.other_share * config.router.top_k * rows_bytes;
}

}  // namespace

// Tokens of one text choose as many experts as a power of their number would at random. The power
// is fitted to chat of 2 to 512 tokens on K3.
double ExpectDistinctExperts(const RouterShape& router, size_t rows) {
  const double power = 0.757 - 0.0065 * std::log(rows);
  const double passed_over = 1 - static_cast<double>(router.top_k) / router.experts;
  return router.experts * (1 - std::pow(passed_over, std::pow(rows, power)));
}

double ExpertWork::Run(const ProcessorSpeeds& processor, double experts) const {
  if (experts <= 0) return 0;
  return kExpertMatrices * processor.call_s + experts * processor.RunExpert(layout, rows_each);
}

ExpertWork SizeUpExperts(const Catalog& catalog, const Residency& residency, const Speeds& speeds,
                         const PassOutline& pass) {
  if (catalog.expert_count() == 0) return {};
  const ModelConfig& config = catalog.config;
  const StoredWeights expert = catalog.UsualExpert();
  ExpertWork work = {.layout = expert.layout,
                     .read_s = expert.stored_bytes() / speeds.read_bytes_s,
                     .has_packed_scales = expert.packed_scales.has_value(),
                     .count = ExpectDistinctExperts(config.router, pass.rows)};
  work.rows_each = pass.rows * config.router.top_k / work.count;

  const PassRoles roles(residency, speeds, pass.rows);
  size_t in_vram = 0;
  for (size_t tier = 0; tier < roles.cards; ++tier) in_vram += residency.tiers[tier].experts;
  const size_t cached = in_vram + residency.tiers.back().experts;
  work.reads = work.count * (1 - HitRateIn(config, pass, cached));
  if (speeds.network.hosts > 1) SpreadOverHosts(config, speeds, pass, cached, work);
  if (roles.cards == 0) return work;
  work.from_ram = work.count * (1 - HitRateIn(config, pass, speeds.network.hosts * in_vram));
  if (in_vram > 0) work.kept_in_vram = std::min(work.from_ram, work.reads * in_vram / cached);
  return work;
}

}  // namespace deltafin::plan
