#include "support/backends.h"

#include "compute/emulated/emulated_device.h"

namespace deltafin {

// The engine does no arithmetic, so one instruction set will do.
std::vector<TestBackend> TestBackends() {
  return {CpuTestBackend(), EmulatedBackend(EmulatedMemory::kOwn),
          EmulatedBackend(EmulatedMemory::kShared)};
}

}  // namespace deltafin
