#include "measure/forced_routes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/thread_pool.h"
#include "measure/route_model.h"

namespace deltafin {

double PublishedPrecision(size_t rank) {
  // sqliteai/waste reports it for every third rank.
  constexpr std::array kReported = {0.92, 0.80, 0.64, 0.53, 0.39, 0.28};
  const auto at = [&](size_t index) { return kReported[std::min(index, kReported.size() - 1)]; };
  return std::lerp(at(rank / 3), at(rank / 3 + 1), static_cast<double>(rank % 3) / 3);
}

RouteScript::RouteScript(const ModelConfig& config, size_t positions, size_t threads)
    : top_k_(config.router.top_k), routes_(config.layers()), guesses_(config.layers()) {
  const size_t ranked = std::min(2 * top_k_, config.router.experts);
  ThreadPool(threads).ParallelFor(config.routed_layers(), [&](size_t routed) {
    const size_t layer = config.dense_layers + routed;
    RouteModel model({1, config.router.experts, ranked}, kBroadText, layer);
    RandomStream random(layer, 1);
    routes_[layer].reserve(positions * top_k_);
    guesses_[layer].reserve(positions * top_k_);
    for (size_t position = 0; position < positions; ++position) {
      const std::span<const uint32_t> best = model.Next(0);
      size_t near_miss = top_k_;
      for (size_t rank = 0; rank < top_k_; ++rank) {
        const bool is_right =
            random.NextUniform() < PublishedPrecision(rank) || near_miss == best.size();
        routes_[layer].push_back(best[rank]);
        guesses_[layer].push_back(best[is_right ? rank : near_miss++]);
      }
    }
  });
}

std::span<const uint32_t> RouteScript::Routes(size_t layer, size_t first, size_t positions) const {
  DELTAFIN_ASSERT((first + positions) * top_k_ <= routes_[layer].size());
  return std::span(routes_[layer]).subspan(first * top_k_, positions * top_k_);
}

std::span<const uint32_t> RouteScript::Guesses(size_t layer, size_t first, size_t positions) const {
  DELTAFIN_ASSERT((first + positions) * top_k_ <= guesses_[layer].size());
  return std::span(guesses_[layer]).subspan(first * top_k_, positions * top_k_);
}

void ForcedRoutes::Run(const ExpertCall& call) {
  const size_t rows = call.inputs.count;
  const size_t first = std::exchange(lengths_[call.layer], lengths_[call.layer] + rows);
  ExpertCall forced = call;
  if (script_ != nullptr) {
    forced.routes = script_->Routes(call.layer, first, rows);
    forced.guesses = [&]() -> std::vector<uint32_t> {
      if (!call.guesses || call.guesses().empty()) return {};
      const std::span<const uint32_t> guesses = script_->Guesses(call.layer + 1, first, rows);
      return {guesses.begin(), guesses.end()};
    };
  }
  if (!may_guess_) forced.guesses = nullptr;
  experts_.Run(forced);
}

}  // namespace deltafin
