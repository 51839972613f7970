#include "base/system/memory_pressure.h"

#include <algorithm>

#include "base/sizes.h"

namespace deltafin {

size_t DefaultMarginBytes(size_t attainable_bytes) {
  return std::min(attainable_bytes / 10, 2 * kGiB);
}

// The floor is a quarter of the margin, so a default budget that has filled stays well above it.
MemoryPressure PressureOfAvailable(size_t available_bytes, size_t budget_bytes) {
  const size_t floor_bytes = DefaultMarginBytes(budget_bytes) / 4;
  if (available_bytes < floor_bytes) return {.shortage_bytes = 2 * floor_bytes - available_bytes};
  return {.room_bytes = available_bytes - std::min(available_bytes, 3 * floor_bytes)};
}

}  // namespace deltafin
