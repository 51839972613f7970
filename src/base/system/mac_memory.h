#pragma once

// How much of a Mac's memory a process can take. This is only arithmetic, so any system can test
// it.

#include <cstddef>

namespace deltafin {

// The counts of vm_statistics64, in bytes.
struct MacMemory {
  size_t installed_bytes = 0;
  size_t free_bytes = 0;  // Excludes read-ahead pages, which file_bytes counts.
  size_t file_bytes = 0;
  size_t anonymous_bytes = 0;
  size_t purgeable_bytes = 0;  // Included in anonymous_bytes.
};

// The memory that macOS gives up before it starts to compress programs' pages.
size_t SpareBytes(const MacMemory& memory);

// The upper bound on the default RAM budget, however much is spare.
size_t MostDefaultBytes(const MacMemory& memory);

}  // namespace deltafin
