#pragma once

// What the machine, and the container around the process, allow.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

#include "base/system/memory_pressure.h"

namespace deltafin {

// The memory that the process could take without paging, within its control groups' limits.
size_t AvailableMemoryBytes();
// The upper bound on the default RAM budget. A Mac slows down well before its memory is full.
size_t MostDefaultRamBytes();
// For a process with that RAM budget, within its control groups' limits.
MemoryPressure ReadMemoryPressure(size_t budget_bytes);

// The counts behind those on a Mac, for a bug report. Empty elsewhere.
std::string DescribeMemoryCounts();

// The cores that the process may run on, within its control groups' CPU quota. A Mac's efficiency
// cores are left out, since every operation would wait for them.
size_t UsableCores();

// The CPU's model name, or "unknown".
std::string ProcessorName();

// The running executable's path, with links followed. Empty if the system does not say.
std::filesystem::path ProgramPath();

// On a Mac this is the physical footprint, which Activity Monitor shows.
size_t ResidentBytes();
// The kernel's high-water mark of this process's resident memory.
size_t PeakResidentBytes();
// Gives the system back what the heap holds unused. Only glibc needs telling.
void ReturnFreedMemory();

// The tightest limits of the process's control groups (v1 or v2) and their ancestors.
struct GroupLimits {
  std::optional<size_t> free_memory_bytes;
  std::optional<size_t> cores;
};
// Reads the limits from proc/ and sys/ under `root`.
GroupLimits ReadGroupLimits(const std::filesystem::path& root);

}  // namespace deltafin
