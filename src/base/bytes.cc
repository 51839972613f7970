#include "base/bytes.h"

#include <cstdlib>
#include <new>

#include "base/memory_pool.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

constexpr size_t kLeastPagedBytes = 4 * kMiB;

Allocator& Pages() {
  static const std::unique_ptr<Allocator> pages = MakePageAllocator();
  return *pages;
}

}  // namespace

void* AllocateZeroed(size_t bytes) {
  void* data = bytes < kLeastPagedBytes ? std::calloc(bytes, 1) : Pages().Allocate(bytes);
  if (data == nullptr) throw std::bad_alloc();
  return data;
}

void FreeZeroed(void* data, size_t bytes) noexcept {
  if (bytes < kLeastPagedBytes) return std::free(data);
  Pages().Free(static_cast<std::byte*>(data), bytes);
}

}  // namespace deltafin

// NOLINTNEXTLINE(bugprone-std-namespace-modification): the allocator is ours, so this is allowed.
template class std::vector<std::byte, deltafin::ZeroedAllocator<std::byte>>;
