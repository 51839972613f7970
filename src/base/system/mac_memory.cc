#include "base/system/mac_memory.h"

#include <algorithm>

namespace deltafin {

size_t SpareBytes(const MacMemory& memory) {
  // The pager takes anonymous pages once files hold less than 10/27 of what is not wired or
  // compressed: vps_calculate_filecache_min in XNU's osfmk/vm/vm_pageout.c.
  const size_t purgeable = std::min(memory.purgeable_bytes, memory.anonymous_bytes);
  const size_t kept_file_bytes =
      std::min(memory.file_bytes, (memory.anonymous_bytes - purgeable) / (27 - 10) * 10);
  return std::min(memory.installed_bytes,
                  memory.free_bytes + purgeable + memory.file_bytes - kept_file_bytes);
}

// The project sqliteai/waste ran K3 at full speed in 72% of a Mac's 64 GiB, and 13 times slower in
// 81%. 70% is also within the least that macOS lets a process wire, on any size of Mac.
size_t MostDefaultBytes(const MacMemory& memory) { return memory.installed_bytes / 10 * 7; }

}  // namespace deltafin
