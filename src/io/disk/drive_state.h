#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace deltafin::io {

// In the order in which a piece's places are tried: a missing drive says so at once.
enum class DriveState { kOk, kFailing, kMissing, kHung };

inline std::string_view NameOf(DriveState state) {
  return std::array{"ok", "failing", "missing", "hung"}[static_cast<size_t>(state)];
}

// What drives' troubles mean for reading the model: nothing, that copies serve, or that some
// weights are out of reach.
enum class Health { kOk, kDegraded, kUnavailable };

inline std::string_view NameOf(Health health) {
  return std::array{"ok", "degraded", "unavailable"}[static_cast<size_t>(health)];
}

}  // namespace deltafin::io
