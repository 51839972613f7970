#pragma once

// How much of a Mac's memory a process can take. This is only arithmetic, so any system can test
// it.

#include <cstddef>

#include "base/system/memory_pressure.h"

namespace deltafin {

// The counts of vm_statistics64, in bytes.
struct MacMemory {
  size_t installed_bytes = 0;
  size_t free_bytes = 0;  // Excludes read-ahead pages, which file_bytes counts.
  size_t file_bytes = 0;
  size_t anonymous_bytes = 0;
  size_t purgeable_bytes = 0;   // Included in anonymous_bytes.
  size_t compressor_bytes = 0;  // What the compressed pages take.
};

// The memory that macOS gives up before it starts to compress programs' pages.
size_t SpareBytes(const MacMemory& memory);

// What a process can wire before macOS warns of pressure, if idle pages are compressed for it.
size_t AvailableBytes(const MacMemory& memory);

// The upper bound on the default RAM budget.
size_t MostDefaultBytes(const MacMemory& memory);

// `level` is the sysctl kern.memorystatus_vm_pressure_level: 1 for normal, 2 for a warning, and 4
// for critical.
MemoryPressure PressureOfMac(const MacMemory& memory, int level);

}  // namespace deltafin
