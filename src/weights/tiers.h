#pragma once

#include <cstddef>
#include <vector>

#include "compute/backend.h"
#include "format/catalog.h"
#include "weights/loader.h"

namespace deltafin {

// The memories that weights pass through, nearest to the arithmetic first: RAM alone, or a device's
// memory and then RAM. Drives read into the last.
inline std::vector<MemoryPool*> TiersOf(Backend& backend) {
  if (backend.shares_host_memory()) return {&backend.memory()};
  return {&backend.memory(), &backend.host_memory()};
}

inline constexpr size_t kMaxTiers = 2;

// How weights that were read as `host_layout` lie in a tier.
inline WeightLayout LayoutIn(Backend& backend, const MemoryPool& tier,
                             const WeightLayout& host_layout) {
  return &tier == &backend.host_memory() ? host_layout : DeviceLayout(host_layout);
}

}  // namespace deltafin
