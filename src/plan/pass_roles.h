#pragma once

#include <cstddef>
#include <optional>

#include "plan/speeds.h"
#include "weights/experts/hit_rate.h"
#include "weights/residency.h"

namespace deltafin::plan {

struct PassOutline {
  size_t rows = 1;
  size_t position = 0;  // Of the first row.
  // The first pass after loading reads the whole spine and finds the caches empty.
  bool is_first = false;
  size_t bulk_slots = 0;  // RAM that is set aside for reading experts before they are chosen.
  Routes routes = Routes::kChat;  // They set the hit rate of a single row.
};

// Which of a machine's processors and links work in a pass.
struct PassRoles {
  PassRoles(const Residency& residency, const Speeds& speeds, size_t rows);

  // Where the pass finds a piece. An idle GPU's is read again, like one that is not resident.
  std::optional<size_t> TierOf(const Residency::Placement& piece) const;
  bool IsInVram(const Residency::Placement& piece) const {
    return TierOf(piece).value_or(ram_tier) < cards;
  }

  size_t ram_tier = 0;
  size_t cards = 0;  // The GPUs with VRAM that work, which are those of the first tiers.
  const ProcessorSpeeds* cpu = nullptr;  // What multiplies in RAM beside them, if anything does.
  double links_bytes_s = 0;              // Of those GPUs together.
};

}  // namespace deltafin::plan
