#pragma once

// Each executable that links the GPU suites defines these, beside TestBackends().

#include <cstddef>

#include "compute/gpu/gpu.h"
#include "support/backends.h"

namespace deltafin {

// The first GPU, with memory of its own.
TestBackend TestCard();
// The same, under no back end.
std::unique_ptr<gpu::Gpu> OpenTestCard(const BackendOptions& options);
// The name of its driver, as in --device.
std::string TestDriverName();
// What is left of that memory.
size_t FreeCardBytes();

}  // namespace deltafin
