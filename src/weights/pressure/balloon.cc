#include "weights/pressure/balloon.h"

#include <algorithm>
#include <utility>

#include "base/console.h"
#include "base/stopwatch.h"
#include "base/system/machine.h"

namespace deltafin {

PressureSource PressureSource::OfSystem(size_t ram_budget_bytes) {
  return {[clock = Stopwatch()] { return clock.seconds(); },
          [ram_budget_bytes] { return ReadMemoryPressure(ram_budget_bytes); }};
}

Balloon::Balloon(const Backend& backend, Cache cache)
    : tiers_(backend.tiers()),
      tier_(backend.traits().vram_is_from_ram ? 0 : tiers_.size() - 1),
      cache_(std::move(cache)) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier)
    tiers_[tier]->set_reclaimer([this, tier](size_t wanted_bytes) { Reclaim(tier, wanted_bytes); });
}

Balloon::~Balloon() {
  for (MemoryPool* pool : tiers_) pool->set_reclaimer(nullptr);
}

void Balloon::Adjust() {
  if (!is_watching()) return;
  const MemoryPool& pool = *tiers_[tier_];
  const double now_s = source_.now_s();
  const bool polls = now_s >= next_poll_s_;
  if (!polls && reserve_.size() == policy_.wanted_bytes()) return;

  const PressurePolicy::Use use = {.budget_bytes = pool.budget_bytes(),
                                   .weight_bytes = cache_.held_bytes(tier_),
                                   .spare_bytes = pool.spare_bytes(),
                                   .withheld_bytes = reserve_.size()};
  if (polls) policy_.Update(now_s, source_.read(), use);
  Resize(std::min(policy_.wanted_bytes(), use.withheld_bytes + use.spare_bytes + use.weight_bytes));
  // Freeing takes a while, and the next reading must show all of it.
  if (polls) next_poll_s_ = source_.now_s() + kPollIntervalS;
  if (reserve_ && !std::exchange(has_told_, true)) {
    Notice(
        "the system is short of memory, so fewer weights are kept in it until there is room again; "
        "close other programs to regain speed");
  }
}

void Balloon::Reclaim(size_t tier, size_t wanted_bytes) {
  cache_.vacate(tier, wanted_bytes);
  const size_t lacking_bytes = wanted_bytes - std::min(wanted_bytes, tiers_[tier]->spare_bytes());
  if (tier == tier_) Resize(reserve_.size() - std::min(reserve_.size(), lacking_bytes));
}

void Balloon::Resize(size_t bytes) {
  if (bytes == reserve_.size()) return;
  MemoryPool& pool = *tiers_[tier_];
  reserve_ = {};
  if (bytes == 0) return;
  cache_.vacate(tier_, bytes);
  reserve_ = pool.Reserve(std::min(bytes, pool.spare_bytes()), "the rest of the system");
}

}  // namespace deltafin
