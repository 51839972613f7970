#include <cctype>

#include "support/backends.h"

namespace deltafin {

std::vector<TestBackend> TestBackends() {
  // The reference is slow. SameBitsSuite ties it to the vector targets, and so to their other
  // tests.
  std::vector<std::string> targets = CpuTargets();
  if (targets.size() > 1) std::erase(targets, kScalarTarget);
  std::vector<TestBackend> backends;
  for (const std::string& target : targets) {
    std::string name = target;
    std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
    backends.push_back(CpuTestBackend(name, target));
  }
  return backends;
}

}  // namespace deltafin
