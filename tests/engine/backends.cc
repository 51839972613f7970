#include "support/backends.h"

#include "compute/cpu/cpu_backend.h"
#include "compute/emulated/emulated_device.h"

namespace deltafin {

// The engine does no arithmetic, so one instruction set will do.
std::vector<TestBackend> TestBackends() {
  return {{"Cpu", [](const BackendOptions& options) { return MakeCpuBackend(options); }},
          EmulatedBackend()};
}

}  // namespace deltafin
