#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compute/backend.h"

namespace deltafin {

// Why GPU number `device` cannot be used, in words fit for a user; nothing if it can. It takes none
// of the GPU's memory, and never throws.
std::optional<std::string> WhyCudaIsUnavailable(int device);

// `options.vram_bytes` bounds all that the process takes on the GPU, the driver's share included.
// Throws kDevice if the GPU is unavailable, and kOutOfMemory if that budget is too small or is more
// than the GPU has free.
std::unique_ptr<Backend> MakeCudaBackend(const BackendOptions& options, int device);

}  // namespace deltafin
