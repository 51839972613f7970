#pragma once

#include <cstddef>

namespace deltafin {

// How the whole system stands for memory. At most one of the two is not zero. Between them lies a
// band in which both are, so that acting on one does not bring about the other.
struct MemoryPressure {
  size_t shortage_bytes = 0;  // What should be given back.
  size_t room_bytes = 0;      // What could be taken without causing a shortage.
};

// What the default RAM budget leaves to the rest of the system, out of `attainable_bytes`.
size_t DefaultMarginBytes(size_t attainable_bytes);

// The pressure on Linux, as seen by a process with that RAM budget.
MemoryPressure PressureOfAvailable(size_t available_bytes, size_t budget_bytes);

}  // namespace deltafin
