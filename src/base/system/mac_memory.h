#pragma once

// How much of a Mac's memory a process can take. It calls no system, so it is tested on all.

#include <cstddef>

namespace deltafin {

// The counts of vm_statistics64, in bytes.
struct MacMemory {
  size_t installed_bytes = 0;
  size_t free_bytes = 0;  // Without what was read ahead, which also counts as a file's.
  size_t file_bytes = 0;
  size_t anonymous_bytes = 0;
  size_t purgeable_bytes = 0;  // A part of the anonymous.
};

// What macOS gives up before it compresses the memory of programs.
size_t SpareBytes(const MacMemory& memory);

// The largest budget that is taken unasked, however much is spare.
size_t MostDefaultBytes(const MacMemory& memory);

}  // namespace deltafin
