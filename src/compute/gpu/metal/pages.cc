#include "compute/gpu/metal/pages.h"

#include <sys/mman.h>

#include <cstdint>

namespace deltafin::metal {

std::span<std::byte> MapPages(size_t bytes) {
  // A system with smaller pages aligns to those, so one more is mapped, and the ends are cut off.
  void* mapped =
      mmap(nullptr, bytes + kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return {};
  const std::span all(static_cast<std::byte*>(mapped), bytes + kPageBytes);
  const size_t skipped = -reinterpret_cast<uintptr_t>(mapped) % kPageBytes;
  UnmapPages(all.first(skipped));
  UnmapPages(all.subspan(skipped + bytes));
  return all.subspan(skipped, bytes);
}

void UnmapPages(std::span<std::byte> pages) {
  if (pages.empty()) return;
  // Unmapping a part of a mapping does not free its pages on macOS, while the rest lives on.
  madvise(pages.data(), pages.size(), MADV_FREE);
  munmap(pages.data(), pages.size());
}

}  // namespace deltafin::metal
