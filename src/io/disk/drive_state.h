#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace deltafin::io {

// Replicas are tried in this order. Missing precedes hung because such a read fails at once.
enum class DriveState { kOk, kFailing, kMissing, kHung };

inline std::string_view NameOf(DriveState state) {
  return std::array{"ok", "failing", "missing", "hung"}[static_cast<size_t>(state)];
}

// Whether the model can be read: normally, with some reads going to copies, or not all of it.
enum class Health { kOk, kDegraded, kUnavailable };

inline std::string_view NameOf(Health health) {
  return std::array{"ok", "degraded", "unavailable"}[static_cast<size_t>(health)];
}

}  // namespace deltafin::io
