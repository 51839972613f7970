#include "compute/emulated/emulated_device.h"

namespace deltafin {

std::vector<TestBackend> TestBackends() {
  return {EmulatedBackend(EmulatedMemory::kOwn), EmulatedBackend(EmulatedMemory::kShared)};
}

}  // namespace deltafin
