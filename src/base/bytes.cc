#include "base/bytes.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <utility>

#include "base/memory_pool.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

constexpr size_t kLeastPagedBytes = 4 * kMiB;
constexpr size_t kLargestSpareBytes = 20 * kMiB;

Allocator& Pages() {
  static const std::unique_ptr<Allocator> pages = MakePageAllocator();
  return *pages;
}

// A thread's last few buffers. Experts are all of one size, and come in their thousands.
class Spares {
 public:
  Spares() = default;
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() { std::ranges::for_each(spares_, Free); }

  std::byte* Take(size_t bytes) {
    const auto found = std::ranges::find(spares_, bytes, &std::span<std::byte>::size);
    if (found == spares_.end()) return Pages().Allocate(bytes);
    std::memset(found->data(), 0, bytes);
    return std::exchange(*found, {}).data();
  }

  void Keep(std::span<std::byte> buffer) {
    if (buffer.size() <= kLargestSpareBytes) {
      auto place = std::ranges::find(spares_, true, &std::span<std::byte>::empty);
      if (place == spares_.end()) place = spares_.begin();
      std::swap(*place, buffer);
    }
    Free(buffer);
  }

 private:
  static void Free(std::span<std::byte> buffer) {
    if (!buffer.empty()) Pages().Free(buffer.data(), buffer.size());
  }

  std::array<std::span<std::byte>, 2> spares_;
};

thread_local Spares spares;

}  // namespace

void* AllocateZeroed(size_t bytes) {
  void* data = bytes < kLeastPagedBytes ? std::calloc(bytes, 1) : spares.Take(bytes);
  if (data == nullptr) throw std::bad_alloc();
  return data;
}

void FreeZeroed(void* data, size_t bytes) noexcept {
  if (bytes < kLeastPagedBytes) return std::free(data);
  spares.Keep({static_cast<std::byte*>(data), bytes});
}

}  // namespace deltafin
