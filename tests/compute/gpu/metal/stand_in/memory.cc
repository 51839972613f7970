// Buffers and residency sets.

#include <sys/mman.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <thread>

#include "base/sizes.h"
#include "compute/gpu/metal/stand_in/classes.h"
#include "compute/gpu/metal/stand_in/stand_in.h"

namespace deltafin::metal::stand_in {
namespace {

constexpr size_t kApplePageBytes = 16 * kKiB;

struct Accounts {
  std::mutex mutex;
  std::map<const std::byte*, size_t> wrapped;
  // The GPU's addresses are unlike the host's, are never used again, and have gaps between them.
  uint64_t next_address = uint64_t{1} << 52;
  MemoryUse use;
  size_t pose = 0;

  MemoryUse& Use() {
    if (std::exchange(pose, CountPoses()) != pose) {
      use.buffers_made = 0;
      use.peak_resident_bytes = use.resident_bytes;
    }
    return use;
  }
};

Accounts& TheAccounts() {
  static auto& accounts = *new Accounts;
  return accounts;
}

bool IsMapped(const DeviceMemory::Region& region) {
  return msync(region.data, region.bytes, MS_ASYNC) == 0;
}

void CountSet(Allocation& allocation, bool is_added) {
  const std::scoped_lock lock(TheAccounts().mutex);
  MemoryUse& use = TheAccounts().Use();
  if (is_added && allocation.sets++ == 0) use.resident_bytes += allocation.region.bytes;
  if (!is_added && --allocation.sets == 0) use.resident_bytes -= allocation.region.bytes;
  use.peak_resident_bytes = std::max(use.peak_resident_bytes, use.resident_bytes);
  Require(!is_added || use.resident_bytes <= WorkingSetBytes() / 100 * 95,
          "more than 95% of the recommended working set is resident, and macOS may panic");
}

}  // namespace

template <>
struct StateOf<mtl::Buffer> final : State {
  StateOf(std::byte* data, size_t bytes) {
    Accounts& accounts = TheAccounts();
    const std::scoped_lock lock(accounts.mutex);
    const auto after = accounts.wrapped.lower_bound(data + bytes);
    Require(after == accounts.wrapped.begin() ||
                std::prev(after)->first + std::prev(after)->second <= data,
            "two buffers wrap the same page, which would count twice");
    accounts.wrapped.emplace(data, bytes);
    allocation->region = {accounts.next_address, bytes, data};
    accounts.next_address += bytes + kGiB;
    ++accounts.Use().buffers;
    ++accounts.Use().buffers_made;
  }

  ~StateOf() override {
    Require(IsMapped(allocation->region), "a buffer's pages were unmapped before it was freed");
    const std::scoped_lock lock(TheAccounts().mutex);
    TheAccounts().wrapped.erase(allocation->region.data);
    --TheAccounts().Use().buffers;
  }

  std::shared_ptr<Allocation> allocation = std::make_shared<Allocation>();
};

template <>
struct StateOf<mtl::ResidencySetDescriptor> final : State {};

template <>
struct StateOf<mtl::ResidencySet> final : State {
  ~StateOf() override {
    for (const auto& [buffer, owner] : committed) CountSet(*Get(buffer).allocation, false);
  }

  // Metal does not lock a set. The yield gives another thread its chance to collide.
  std::unique_lock<std::mutex> Enter() {
    std::unique_lock lock(in_use, std::try_to_lock);
    Require(lock.owns_lock(), "two threads used a residency set at once");
    std::this_thread::yield();
    return lock;
  }

  void Commit() {
    const std::scoped_lock lock(committing);
    for (const auto& [buffer, owner] : std::exchange(changes, {})) {
      if ((owner != nullptr) == committed.contains(buffer)) continue;
      CountSet(*Get(buffer).allocation, owner != nullptr);
      if (owner != nullptr) {
        committed.emplace(buffer, owner);
      } else {
        committed.erase(buffer);
      }
    }
  }

  std::mutex in_use;
  std::map<mtl::Buffer*, mtl::Owned<mtl::Buffer>> changes;  // Null for a removal.
  std::mutex committing;
  std::map<mtl::Buffer*, mtl::Owned<mtl::Buffer>> committed;
};

namespace {

mtl::Buffer* WrapPages(const void* pointer, size_t bytes) {
  auto* data = static_cast<std::byte*>(const_cast<void*>(pointer));
  Require(reinterpret_cast<uintptr_t>(data) % kApplePageBytes == 0 && bytes % kApplePageBytes == 0,
          "a no-copy buffer must be whole pages of 16 KiB");
  Require(bytes > 0 && bytes <= WorkingSetBytes() / 2,
          "a buffer is empty, or above maxBufferLength");
  Require(IsMapped({0, bytes, data}), "a no-copy buffer's pages are not mapped");
  return Poses("no-buffers") ? nullptr : Make<mtl::Buffer>(data, bytes);
}

}  // namespace

MemoryUse MeasureMemory() {
  const std::scoped_lock lock(TheAccounts().mutex);
  return TheAccounts().Use();
}

std::vector<std::shared_ptr<const Allocation>> ListResident(mtl::ResidencySet* set) {
  const std::scoped_lock lock(Get(set).committing);
  std::vector<std::shared_ptr<const Allocation>> list;
  for (const auto& [buffer, owner] : Get(set).committed) list.push_back(Get(buffer).allocation);
  return list;
}

void DefineMemory() {
  Implement(mtl::kNewBufferNoCopy, [](auto* /*self*/, const void* pointer, uint64_t bytes,
                                      auto... /*rest*/) { return WrapPages(pointer, bytes); });
  Implement(mtl::kGpuAddress, [](auto* self) { return Get(self).allocation->region.address; });

  Publish<mtl::ResidencySetDescriptor>(
      []() -> void* { return Make<mtl::ResidencySetDescriptor>(); });
  Implement(mtl::kNewResidencySet, [](auto* /*self*/, auto* descriptor, mtl::Error** /*error*/) {
    Get(descriptor);
    return Make<mtl::ResidencySet>();
  });
  Implement(mtl::kAddAllocation, [](auto* self, mtl::Buffer* buffer) {
    const auto lock = Get(self).Enter();
    Get(self).changes.insert_or_assign(buffer, mtl::Retain(buffer));
  });
  Implement(mtl::kRemoveAllocation, [](auto* self, mtl::Buffer* buffer) {
    const auto lock = Get(self).Enter();
    Get(self).changes.insert_or_assign(buffer, mtl::Owned<mtl::Buffer>());
  });
  Implement(mtl::kCommitSet, [](auto* self) {
    const auto lock = Get(self).Enter();
    Require(!IsInUse(self), "a set changed under a running command buffer, and macOS may panic");
    Get(self).Commit();
  });
  Implement(mtl::kRequestResidency, [](auto* self) { Get(self).Enter(); });
  Implement(mtl::kEndResidency, [](auto* self) { Get(self).Enter(); });
}

}  // namespace deltafin::metal::stand_in
