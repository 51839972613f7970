#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <fstream>
#include <string>
#include <vector>

namespace deltafin {

// What the process has wired. Zero where the system does not say.
inline size_t WiredBytes() {
  std::ifstream status("/proc/self/status");
  size_t kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmLck:") status >> kib;
  }
  return kib * 1024;
}

// Whether WiredBytes would show that many more. A limit may forbid it, and sanitizers ignore mlock.
inline bool CanSeeWiring(size_t bytes) {
  std::vector<std::byte> memory(bytes);
  const size_t before = WiredBytes();
  const bool is_seen = mlock(memory.data(), bytes) == 0 && WiredBytes() > before;
  munlock(memory.data(), bytes);
  return is_seen;
}

}  // namespace deltafin
