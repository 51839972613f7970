#include "plan/forecast.h"

#include <algorithm>
#include <cmath>

#include "base/bisect.h"
#include "runtime/loaded_model.h"
#include "weights/experts/hit_rate.h"
#include "weights/tiers.h"

namespace deltafin::plan {
namespace {

constexpr size_t kUsualReplyTokens = 256;
// A prompt of more passes is predicted from this many, spread over it.
constexpr size_t kMostSimulatedPasses = 32;

bool Fits(LoadedModel& model, size_t rows, size_t length) {
  return model.weights().CanMakeRoom(model.NeedOfPass(rows, length));
}

Residency DecodingAt(LoadedModel& model, size_t length) {
  return model.weights().PredictResidency(model.NeedOfPass(1, length));
}

// In a cluster, rank 0 caches only its share of the experts, and only in RAM.
void KeepOnlyShare(const ModelConfig& config, const Network& network, Residency& residency) {
  const size_t held = config.expert_count() * network.replicas / network.hosts;
  for (Residency::Tier& tier : residency.tiers) {
    const size_t kept = &tier == &residency.tiers.back() ? std::min(tier.experts, held) : 0;
    if (kept < tier.experts) tier.expert_bytes = tier.expert_bytes / tier.experts * kept;
    tier.experts = kept;
  }
}

// The slots for reading experts in bulk come before the spine. A cluster has none.
PassTime PredictPromptPass(LoadedModel& model, const Speeds& speeds, PassOutline pass) {
  Weights& weights = model.weights();
  MemoryNeed need = model.NeedOfPass(pass.rows, pass.position + pass.rows);
  if (const size_t wanted_bytes = weights.experts().PrefetchBytes(pass.rows);
      wanted_bytes > 0 && speeds.network.hosts == 1) {
    const MemoryPool& ram = model.backend().ram();
    const size_t slot_bytes = ram.Footprint(ExpertSlotBytes(model.backend(), ram, model.catalog()));
    pass.bulk_slots = FindLargest(0, wanted_bytes / slot_bytes, [&](size_t slots) {
      return weights.CanMakeRoom(need + MemoryNeed{.ram_bytes = slots * slot_bytes});
    });
    need.ram_bytes += pass.bulk_slots * slot_bytes;
  }
  return PredictPass(model.catalog(), weights.PredictResidency(need), speeds, pass);
}

void PredictPrompt(LoadedModel& model, const Speeds& speeds, size_t tokens, Forecast& forecast) {
  for (size_t done = 0; done < tokens;) {
    const size_t rows = FindLargest(1, tokens - done,
                                    [&](size_t count) { return Fits(model, count, done + count); });
    const size_t alike = std::min(tokens / kMostSimulatedPasses, tokens - done) / rows;
    const size_t passes = done == 0 ? 1 : std::max<size_t>(alike, 1);
    forecast.prompt.Add(PredictPromptPass(model, speeds, {rows, done, done == 0}), passes);
    forecast.prompt_passes += passes;
    done += passes * rows;
  }
}

}  // namespace

double Forecast::RequestSeconds() const {
  return prompt.seconds + kUsualReplyTokens * token.seconds;
}

Forecast ForecastTimes(LoadedModel& model, const Speeds& speeds, const Workload& workload) {
  const ModelConfig& config = model.config();
  Forecast forecast = {.device = model.backend().Describe(),
                       .speeds = speeds,
                       .residency = DecodingAt(model, workload.context)};
  Residency& residency = forecast.residency;
  if (speeds.network.hosts > 1) KeepOnlyShare(config, speeds.network, residency);

  size_t experts = (speeds.network.hosts - 1) * speeds.others.cached_experts;
  for (const Residency::Tier& tier : residency.tiers) experts += tier.experts;
  if (config.expert_count() > 0) {
    const double share = static_cast<double>(experts) / config.expert_count();
    forecast.hit_rate = PredictHitRate(share);
    forecast.varied_hit_rate = PredictHitRate(share, Routes::kVaried);
    forecast.expert_form = FormOfExperts(model.catalog());
    forecast.stored_expert_bytes = model.catalog().UsualExpert().stored_bytes();
  }
  forecast.cached_experts = std::min(experts, config.expert_count());
  if (experts < config.expert_count()) {
    forecast.streamed_expert_bytes =
        std::llround((1 - forecast.hit_rate) * config.routed_layers() * config.router.top_k *
                     forecast.stored_expert_bytes);
  }
  forecast.token = PredictPass(model.catalog(), residency, speeds, {1, workload.context - 1});
  forecast.varied_token =
      PredictPass(model.catalog(), residency, speeds,
                  {.position = workload.context - 1, .routes = Routes::kVaried});
  PredictPrompt(model, speeds, workload.prompt_tokens, forecast);
  return forecast;
}

Forecast MakeForecast(LoadedModel& model, const Speeds& speeds, const Workload& workload) {
  Forecast forecast = ForecastTimes(model, speeds, workload);
  forecast.longest_context = model.longest_context();
  forecast.longest_context_at_full_speed =
      FindLargest(workload.context, forecast.longest_context, [&](size_t length) {
        return DecodingAt(model, length).tiers[0].spine_bytes >=
               forecast.residency.tiers[0].spine_bytes;
      });
  forecast.sharing = ChooseSharing(model, workload.context, SIZE_MAX);
  return forecast;
}

}  // namespace deltafin::plan
