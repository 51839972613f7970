#pragma once

#include <optional>
#include <string>

#include "compute/backend.h"

namespace deltafin::gpu {

// For both back ends of FindDifference. Each call makes a Memory of its own.
BackendOptions SelfTestOptions();

// Runs every operation on both back ends, at sizes that reach every GPU kernel. Names the first
// value whose bits differ, or nothing if none does. All NaNs count as equal.
std::optional<std::string> FindDifference(Backend& tested, Backend& trusted);

}  // namespace deltafin::gpu
