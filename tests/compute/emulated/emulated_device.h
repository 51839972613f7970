#pragma once

#include "support/backends.h"

namespace deltafin {

TestBackend EmulatedBackend();

// The same as a GPU that takes its memory from RAM.
std::unique_ptr<Backend> MakeUnifiedDevice(const BackendOptions& options);

}  // namespace deltafin
