#include "plan/sharing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "runtime/loaded_model.h"
#include "weights/experts/hit_rate.h"

namespace deltafin::plan {
namespace {

// In a larger batch, each of K3's replies would get about a token a minute.
constexpr size_t kMostRequests = 64;
constexpr double kGainWorthMoreRequests = 1.05;
// Using a byte that is in memory takes about this share of the time of reading it from drives.
constexpr double kMemoryCost = 0.02;

// Unrelated tokens choose as many experts as a power of their number would at random. The power is
// fitted to 4 to 128 synthetic chats.
double ExpectUnrelatedExperts(const RouterShape& router, size_t requests) {
  const double power = 1.02 - 0.038 * std::log(requests);
  const double passed_over = 1 - static_cast<double>(router.top_k) / router.experts;
  return router.experts * (1 - std::pow(passed_over, std::pow(requests, power)));
}

double ExpertCost(const Catalog& catalog, const Residency& residency, size_t requests) {
  if (catalog.expert_count() == 0) return 0;
  const ModelConfig& config = catalog.config;
  double kept_share = 0;
  for (const Residency::Tier& tier : residency.tiers) {
    kept_share += static_cast<double>(tier.experts) / config.expert_count();
  }
  // Each text has only its part of the cache, and finds the others' experts by chance.
  const double distinct = ExpectUnrelatedExperts(config.router, requests);
  const double own_share = kept_share * config.router.top_k / distinct;
  const double miss_rate =
      kept_share < 1 ? (1 - PredictHitRate(own_share)) * (1 - kept_share) / (1 - own_share) : 0;
  return config.routed_layers() * distinct * catalog.UsualExpert().layout.bytes *
         (miss_rate + kMemoryCost);
}

// A token's cost, in bytes read from the drives. Nothing if the requests do not fit in memory.
std::optional<double> CostOfToken(LoadedModel& model, size_t context, size_t requests) {
  const MemoryPool& pool = model.backend().pool();
  const MemoryNeed need =
      Model::PassNeed(model.config(), pool, {requests, requests}) +
      MemoryNeed{requests * SequenceState::Bytes(model.config(), pool, context)};
  if (!model.weights().CanMakeRoom(need)) return std::nullopt;
  const Residency residency = model.weights().PredictResidency(need);
  double bytes = ExpertCost(model.catalog(), residency, requests);
  for (const Residency::Placement& piece : residency.pieces) {
    bytes += piece.stored.bytes() * (kMemoryCost + (piece.tier ? 0 : 1));
  }
  return bytes / requests;
}

}  // namespace

Sharing ChooseSharing(LoadedModel& model, size_t context, size_t most) {
  Sharing best;
  most = std::min(most, kMostRequests);
  const std::optional<double> alone = most > 1 ? CostOfToken(model, context, 1) : std::nullopt;
  for (size_t requests = 1; alone && requests < most;) {
    requests = std::min(requests + std::max<size_t>(std::bit_floor(requests) / 2, 1), most);
    const std::optional<double> cost = CostOfToken(model, context, requests);
    if (!cost) break;
    if (*alone / *cost >= kGainWorthMoreRequests * best.gain) best = {requests, *alone / *cost};
  }
  return best;
}

}  // namespace deltafin::plan
