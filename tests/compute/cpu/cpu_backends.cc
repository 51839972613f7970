#include <cctype>

#include "support/backends.h"

namespace deltafin {

std::vector<TestBackend> TestBackends() {
  std::vector<TestBackend> backends;
  for (const std::string& target : CpuTargets()) {
    std::string name = target;
    std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
    backends.push_back(CpuTestBackend(name, target));
  }
  return backends;
}

}  // namespace deltafin
