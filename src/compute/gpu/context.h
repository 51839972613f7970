#pragma once

// What the operations of the GPU back end need to queue kernels.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/staging_ring.h"

namespace deltafin::gpu {

// The most threads along one axis of a grid.
inline constexpr size_t kMostThreads = kMostGroups * kThreads;

// Bounds the rounds of a thread's main loops in one dispatch. Mesa 22's lavapipe leaves all loops
// silently after 65,535 rounds, in which it counts each loop's last test.
inline constexpr size_t kMostLoopRounds = 40'960;

inline uint Narrow(size_t value) {
  DELTAFIN_ASSERT(value <= std::numeric_limits<uint>::max());
  return static_cast<uint>(value);
}

inline size_t GroupsFor(size_t threads) { return DivideUp(threads, kThreads); }

template <typename Arguments>
void Run(Gpu& gpu, Kernel kernel, const Grid& grid, const Arguments& arguments) {
  static_assert(sizeof arguments <= kMostArgumentBytes);
  DELTAFIN_ASSERT(std::max({grid.x, grid.y, grid.z}) <= kMostGroups);
  gpu.Dispatch(kernel, grid, std::as_bytes(std::span(&arguments, 1)));
}

inline void RunMap(Gpu& gpu, const MapArguments& arguments) {
  const size_t values = size_t{arguments.tokens} * arguments.width;
  Run(gpu, arguments.kind <= kMapAdd ? Kernel::kMap : Kernel::kMapFunction,
      {GroupsFor(DivideUp(values, kMapValuesPerThread))}, arguments);
}

// The size of the fewest equal batches of at most `most`. A small last one would leave the GPU
// idle.
inline size_t EvenShare(size_t all, size_t most) { return DivideUp(all, DivideUp(all, most)); }

// Calls visit(first, count) for consecutive batches of at most `most` out of `all`.
template <typename Visit>
void ForEachBatch(size_t all, size_t most, const Visit& visit) {
  DELTAFIN_ASSERT(most > 0);
  for (size_t first = 0; first < all; first += most) visit(first, std::min(most, all - first));
}

// Scratch memory is not kept between operations.
struct Context {
  Gpu& gpu;
  StagingRing& ring;
  Address scratch = 0;
  size_t scratch_bytes = 0;

  Address At(const void* data) const { return data == nullptr ? 0 : gpu.AddressOf(data); }
  RowsAt At(Rows rows) const { return {At(rows.data), rows.stride * sizeof(float)}; }

  template <typename T>
  Address Send(std::span<const T> values) const {
    const Address sent = ring.Stage(values);
    ring.Send();
    return sent;
  }

  Address SendAddresses(std::span<const float* const> pointers) const {
    std::vector<Address> addresses;
    addresses.reserve(pointers.size());
    for (const float* pointer : pointers) addresses.push_back(At(pointer));
    return Send<Address>(addresses);
  }

  // The same, without the first `bytes` of the scratch memory.
  Context After(size_t bytes) const { return {gpu, ring, scratch + bytes, scratch_bytes - bytes}; }
};

}  // namespace deltafin::gpu
