#include "compute/gpu/metal/shaders/threadgroups.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <exception>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/sizes.h"
#include "compute/cpu/float_mode.h"

namespace deltafin::metal {
namespace {

namespace context = boost::context;

constexpr int kReturned = 0;  // In place of a barrier's line.

// Lends a fiber a stack that outlives it, since a dispatch is often shorter than 128 allocations.
struct LentStack {
  // Not a power of two, or the tops of all stacks would compete for a few lines of the cache.
  static constexpr size_t kBytes = 65 * kKiB;

  context::stack_context allocate() const {
    thread_local const auto stacks =
        std::make_unique_for_overwrite<std::byte[]>(gpu::kThreads * kBytes);
    return {.size = kBytes, .sp = stacks.get() + (index + 1) * kBytes};
  }
  void deallocate(context::stack_context& /*stack*/) const {}

  size_t index;
};

class Threadgroup {
 public:
  Threadgroup(const ThreadFunction& function, const DeviceMemory& memory);
  Threadgroup(const Threadgroup&) = delete;
  Threadgroup& operator=(const Threadgroup&) = delete;
  ~Threadgroup();

  void Run(const GroupId& id, bool is_backwards);
  void Stop(int line);
  void* Translate(uint64_t address, size_t bytes);

 private:
  int Advance(uint32_t thread);
  void* TranslateAnew(uint64_t address, size_t bytes);

  const ThreadFunction& function_;
  const DeviceMemory& memory_;
  std::array<DeviceMemory::Region, 4> recent_regions_;
  size_t oldest_region_ = 0;
  std::optional<GroupId> id_;  // Empty tells the fibers to end.
  int line_ = kReturned;       // Where the last thread stopped.
  std::exception_ptr failure_;
  context::fiber scheduler_;
  std::array<context::fiber, gpu::kThreads> threads_;
};

thread_local Threadgroup* running = nullptr;

Threadgroup::Threadgroup(const ThreadFunction& function, const DeviceMemory& memory)
    : function_(function), memory_(memory) {
  running = this;
  for (uint32_t thread = 0; thread < gpu::kThreads; ++thread) {
    threads_[thread] = {std::allocator_arg, LentStack{thread},
                        [this, thread](context::fiber&& from) {
                          scheduler_ = std::move(from);
                          try {
                            for (; id_; Stop(kReturned)) function_(thread, *id_);
                          } catch (const std::exception&) {
                            failure_ = std::current_exception();
                          }
                          return std::move(scheduler_);
                        }};
  }
}

// A fiber that has not ended is unwound by an exception, which is too slow for every dispatch.
Threadgroup::~Threadgroup() {
  running = nullptr;
  if (failure_) return;
  id_.reset();
  for (context::fiber& thread : threads_) thread = std::move(thread).resume();
}

void Threadgroup::Run(const GroupId& id, bool is_backwards) {
  id_ = id;
  const uint32_t flip = is_backwards ? gpu::kThreads - 1 : 0;
  do {
    const int first = Advance(flip);
    for (uint32_t turn = 1; turn < gpu::kThreads; ++turn) {
      if (Advance(turn ^ flip) == first) continue;
      failure_ = std::make_exception_ptr(
          Error(ErrorKind::kDevice,
                fmt::format("only one of threads {} and {} reaches a barrier", flip, turn ^ flip)));
      std::rethrow_exception(failure_);
    }
  } while (line_ != kReturned);
}

int Threadgroup::Advance(uint32_t thread) {
  threads_[thread] = std::move(threads_[thread]).resume();
  if (failure_) std::rethrow_exception(failure_);
  return line_;
}

void Threadgroup::Stop(int line) {
  line_ = line;
  scheduler_ = std::move(scheduler_).resume();
}

bool Holds(const DeviceMemory::Region& region, uint64_t address, size_t bytes) {
  const uint64_t offset = address - region.address;
  return offset < region.bytes && bytes <= region.bytes - offset;
}

void* Threadgroup::Translate(uint64_t address, size_t bytes) {
  if ((address & (bytes - 1)) == 0) {
    for (const DeviceMemory::Region& region : recent_regions_) {
      if (Holds(region, address, bytes)) return region.data + (address - region.address);
    }
  }
  return TranslateAnew(address, bytes);
}

[[gnu::noinline]] void* Threadgroup::TranslateAnew(uint64_t address, size_t bytes) {
  const DeviceMemory::Region region = memory_.Find(address);
  const bool is_aligned = address % bytes == 0;
  if (!is_aligned || !Holds(region, address, bytes)) {
    throw Error(ErrorKind::kDevice,
                fmt::format("a kernel's access of {} bytes at {:#x} is {}", bytes, address,
                            is_aligned ? "outside the GPU's memory" : "misaligned"));
  }
  recent_regions_[oldest_region_++ % recent_regions_.size()] = region;
  return region.data + (address - region.address);
}

}  // namespace

void RunThreadgroups(const gpu::Grid& grid, const ThreadFunction& function,
                     std::span<std::byte> threadgroup_memory, const DeviceMemory& memory,
                     bool keeps_subnormals) {
  std::optional<cpu::KernelFloatMode> mode;  // A fiber keeps the mode in which it was made.
  if (!keeps_subnormals) mode.emplace();
  Threadgroup threadgroup(function, memory);
  // Threads take turns in both orders, so that a missing barrier shows whichever of them writes.
  bool is_backwards = false;
  for (uint32_t z = 0; z < grid.z; ++z) {
    for (uint32_t y = 0; y < grid.y; ++y) {
      for (uint32_t x = 0; x < grid.x; ++x) {
        std::ranges::fill(threadgroup_memory, std::byte{0xFF});
        threadgroup.Run({x, y, z}, is_backwards);
        is_backwards = !is_backwards;
      }
    }
  }
}

void WaitAtBarrier(int line) { running->Stop(line); }

void* TranslateAddress(uint64_t address, size_t bytes) {
  return running->Translate(address, bytes);
}

}  // namespace deltafin::metal
