#include "base/system/mac_memory.h"

#include <algorithm>

namespace deltafin {
namespace {

size_t BeyondOrZero(size_t bytes, size_t taken) { return bytes - std::min(bytes, taken); }

// macOS warns once the pages that are neither wired nor compressed take less than the compressor,
// and until they take half as much again: VM_PRESSURE_NORMAL_TO_WARNING and
// VM_PRESSURE_WARNING_TO_NORMAL in XNU's osfmk/vm/vm_pageout.c. So wiring even free pages can
// bring a warning. Of the anonymous pages beyond that, 4/7 can be compressed before the compressor
// has grown too large, if they shrink to a half.
size_t WirableBytes(const MacMemory& memory) {
  const size_t kept_bytes = memory.compressor_bytes / 2 * 3;
  const size_t by_compressing = BeyondOrZero(memory.anonymous_bytes, kept_bytes) / 7 * 2;
  return by_compressing + BeyondOrZero(memory.free_bytes + memory.file_bytes,
                                       BeyondOrZero(kept_bytes, memory.anonymous_bytes));
}

}  // namespace

size_t SpareBytes(const MacMemory& memory) {
  // The pager takes anonymous pages once files hold less than 10/27 of what is not wired or
  // compressed: vps_calculate_filecache_min in XNU's osfmk/vm/vm_pageout.c.
  const size_t purgeable = std::min(memory.purgeable_bytes, memory.anonymous_bytes);
  const size_t kept_file_bytes =
      std::min(memory.file_bytes, (memory.anonymous_bytes - purgeable) / (27 - 10) * 10);
  return std::min(memory.installed_bytes,
                  memory.free_bytes + purgeable + memory.file_bytes - kept_file_bytes);
}

// A Mac that has run for days keeps its file cache at the pager's limit, and has nothing spare. It
// still finds room, at the price of a larger compressor, and some room however full it is.
size_t AvailableBytes(const MacMemory& memory) {
  return std::max(memory.installed_bytes / 16, WirableBytes(memory));
}

// The project sqliteai/waste ran K3 at full speed in 72% of a Mac's 64 GiB, and 13 times slower in
// 81%. 70% is also within the least that macOS lets a process wire, on any size of Mac. The
// default has other programs compressed only if less than half of what is available is spare.
size_t MostDefaultBytes(const MacMemory& memory) {
  return std::min(memory.installed_bytes / 10 * 7,
                  std::max(SpareBytes(memory), AvailableBytes(memory) / 2));
}

// The compressor shrinks only as programs touch their pages again, so a warning outlasts the
// shortage. While enough is free nothing is paged, and freeing more would not help.
MemoryPressure PressureOfMac(const MacMemory& memory, int level) {
  constexpr int kWarning = 2;
  constexpr int kCritical = 4;
  if (level < kWarning) return {.room_bytes = std::min(SpareBytes(memory), WirableBytes(memory))};
  const size_t enough_bytes = memory.installed_bytes / (level < kCritical ? 16 : 8);
  return {.shortage_bytes = BeyondOrZero(enough_bytes, memory.free_bytes)};
}

}  // namespace deltafin
