#include "compute/gpu/metal/pages.h"

#include <sys/mman.h>

#include <algorithm>

namespace deltafin::metal {
namespace {

void* Map(void* at, size_t bytes, int flags) {
  return mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

}  // namespace

std::span<std::byte> MapPages(size_t bytes, size_t slice_bytes) {
  // A system with smaller pages aligns to those, so one more is mapped, and the ends are cut off.
  void* mapped = Map(nullptr, bytes + kPageBytes, 0);
  if (mapped == MAP_FAILED) return {};
  const std::span all(static_cast<std::byte*>(mapped), bytes + kPageBytes);
  const size_t skipped = -reinterpret_cast<uintptr_t>(mapped) % kPageBytes;
  UnmapPages(all.first(skipped));
  UnmapPages(all.subspan(skipped + bytes));
  const std::span pages = all.subspan(skipped, bytes);
  for (size_t first = slice_bytes; first < bytes; first += slice_bytes) {
    if (Map(&pages[first], std::min(slice_bytes, bytes - first), MAP_FIXED) != MAP_FAILED) continue;
    UnmapPages(pages);
    return {};
  }
  return pages;
}

void UnmapPages(std::span<std::byte> pages) {
  if (pages.empty()) return;
  // The pages of a slice that lives on can at least be dropped rather than swapped.
  madvise(pages.data(), pages.size(), MADV_FREE);
  munmap(pages.data(), pages.size());
}

}  // namespace deltafin::metal
