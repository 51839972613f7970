#pragma once

// Each executable that links the GPU suites defines these, beside TestBackends().

#include <cstddef>

#include "compute/gpu/gpu.h"
#include "support/backends.h"

namespace deltafin {

// The first GPU, with memory of its own if it can have any.
TestBackend TestCard();
// The same, under no back end.
std::unique_ptr<gpu::Gpu> OpenTestCard(const BackendOptions& options);
// The name of its driver, as in --device.
std::string TestDriverName();
// Whether it runs on the CPU, and so needs smaller tests.
bool IsTestCardSoftware();
// What is left of its own memory. Only the suite in vram/ asks.
size_t FreeCardBytes();

// The body of such an executable's main. It exits with 77 if there is no such GPU.
int RunGpuTests(int count, char** arguments);

}  // namespace deltafin
