#include "compute/emulated/emulated_device.h"

namespace deltafin {

std::vector<TestBackend> TestBackends() { return {EmulatedBackend()}; }

}  // namespace deltafin
