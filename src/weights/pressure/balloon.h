#pragma once

#include <array>
#include <functional>
#include <vector>

#include "compute/backend.h"
#include "weights/pressure/pressure_policy.h"
#include "weights/tiers.h"

namespace deltafin {

// The seam to the system: a steady clock, and its memory pressure.
struct PressureSource {
  std::function<double()> now_s;
  std::function<MemoryPressure()> read;

  static PressureSource OfSystem(size_t ram_budget_bytes);
};

// A reservation that pushes resident weights out of memory while the system is short of it. It
// lowers the pool's ceiling, so an allocator of blocks returns their pages. It gives way to every
// other allocation, so whatever fits the budget still does. Call it only between passes.
class Balloon {
 public:
  // The system is asked no more often than this. macOS may repeat its counts within a second.
  static constexpr double kPollIntervalS = 1;

  // The resident weights of each of the back end's tiers.
  struct Cache {
    std::function<size_t(size_t tier)> held_bytes;
    // Frees the least useful weights until the tier has `wanted_bytes` spare.
    std::function<void(size_t tier, size_t wanted_bytes)> vacate;
  };

  // Becomes the reclaimer of all tiers, for as long as it lives.
  Balloon(const Backend& backend, Cache cache);
  Balloon(const Balloon&) = delete;
  Balloon& operator=(const Balloon&) = delete;
  ~Balloon();

  // Until this is called, the balloon stays empty.
  void Watch(PressureSource source) { source_ = std::move(source); }
  bool is_watching() const { return source_.read != nullptr; }

  // Asks the system if that is due, and grows or shrinks as the policy wants.
  void Adjust();

  size_t BytesIn(size_t tier) const { return reserves_[tier].size(); }

 private:
  size_t TotalBytes() const;
  PressurePolicy::Use MeasureUse() const;
  void Spread(size_t bytes);
  void Reclaim(size_t tier, size_t wanted_bytes);
  void Resize(size_t tier, size_t bytes);

  std::vector<MemoryPool*> tiers_;
  std::vector<size_t> system_tiers_;  // Those that take the system's memory, farthest first.
  Cache cache_;
  PressureSource source_;
  PressurePolicy policy_;
  double next_poll_s_ = 0;
  bool has_told_ = false;
  std::array<Buffer, kMaxTiers> reserves_;
};

}  // namespace deltafin
