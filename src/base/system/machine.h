#pragma once

// What the machine, and the container around the process, allow.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

namespace deltafin {

// What the process could take without paging, within its control groups' limits.
size_t AvailableMemoryBytes();
// A bound on the default budget, for a Mac, which slows down well before its memory is full.
size_t MostDefaultRamBytes();

// The cores that the process may run on, within its control groups' CPU quota. A Mac's efficiency
// cores are left out, since every operation would wait for them.
size_t UsableCores();

// As its maker spells it, or "unknown".
std::string ProcessorName();

// Of the running program, with links followed. Empty if the system does not say.
std::filesystem::path ProgramPath();

size_t ResidentBytes();
// The kernel's high-water mark.
size_t PeakResidentBytes();
// Gives the system back what the heap holds unused. Only glibc needs telling.
void ReturnFreedMemory();

// The tightest limits of the process's control groups (v1 or v2) and their ancestors.
struct GroupLimits {
  std::optional<size_t> free_memory_bytes;
  std::optional<size_t> cores;
};
// `root` holds proc/ and sys/.
GroupLimits ReadGroupLimits(const std::filesystem::path& root);

}  // namespace deltafin
