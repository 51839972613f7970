#pragma once

#include <cstddef>
#include <vector>

namespace deltafin {

// Allocates zeroed memory, or throws std::bad_alloc. A large block uses huge pages, and goes back
// to the system when it is freed.
void* AllocateZeroed(size_t bytes);
void FreeZeroed(void* data, size_t bytes) noexcept;

// Replaces std::allocator, whose page faults and zeroing take longer than packing weights does.
template <typename Value>
struct ZeroedAllocator {
  using value_type = Value;

  ZeroedAllocator() = default;
  template <typename Other>
  explicit ZeroedAllocator(const ZeroedAllocator<Other>& /*other*/) {}

  Value* allocate(size_t count) {
    return static_cast<Value*>(AllocateZeroed(count * sizeof(Value)));
  }
  void deallocate(Value* data, size_t count) noexcept { FreeZeroed(data, count * sizeof(Value)); }
  void construct(Value* /*value*/) noexcept {}
  bool operator==(const ZeroedAllocator&) const = default;
};

// A buffer for weights on their way to or from a store. It starts as zeros, but growing it again
// after shrinking brings back what it held.
using Bytes = std::vector<std::byte, ZeroedAllocator<std::byte>>;

}  // namespace deltafin

// Compiled once, optimised: an unoptimised copy would visit every byte to construct and destroy it.
// NOLINTNEXTLINE(bugprone-std-namespace-modification): the allocator is ours, so this is allowed.
extern template class std::vector<std::byte, deltafin::ZeroedAllocator<std::byte>>;
