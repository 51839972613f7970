#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "store/drives/drives.h"
#include "store/locks.h"
#include "store/store.h"
#include "store/striper.h"

namespace deltafin::store {

struct NumberedItem {
  size_t number = 0;  // The item's index in its group.
  Item item;
};

// An item as PackItem left it, and its payload.
struct PackedItem {
  size_t number = 0;
  Item item;
  Bytes payload;
};

// A store whose items are added and dropped one by one. It has no thread of its own: any thread may
// call it, and other processes may change the same store. The indexes on disk are the truth, and
// change only under the IndexLock; this object caches them. It writes to a drive only where the
// drive's id is found at the time.
//
// Add takes an absent item to reserved (absent, with stripes), writes and syncs the stripes without
// the lock, and then records it as unverified. A download verifies it by its file's digest, and
// Drop makes it absent again. A crash at any point loses only what had not been added yet.
class LiveStore {
 public:
  // Called with the disk space that new items are about to take. It may drop other items.
  using RoomMaker = std::function<void(uint64_t bytes, const IndexLock& lock)>;

  // First replaces each index that is older than its spares on the drives.
  explicit LiveStore(Store store);

  // The store as it was when opened. Its indexes go out of date; use Refresh or At.
  const Store& opened() const { return store_; }
  // Reads the index again if it has changed.
  std::shared_ptr<const GroupIndex> Refresh(size_t group);
  // The item as of its group's last refresh or change.
  Item At(ItemAddress address) const;

  io::File Pin(size_t group) const { return PinGroup(store_.folder, store_.groups[group].name()); }

  // Stores the items as unverified. Any that another writer has added meanwhile is left as it is.
  void Add(size_t group, std::vector<PackedItem> batch, const RoomMaker& make_room = {});
  // Makes the items absent, and frees their disk space. They keep their checksums.
  void Drop(size_t group, std::span<const size_t> numbers, const IndexLock& lock);
  void Replace(size_t group, std::span<const NumberedItem> items, const IndexLock& lock);

 private:
  struct CachedIndex {
    std::shared_ptr<const GroupIndex> index;
    uintmax_t file_bytes = 0;
    std::filesystem::file_time_type time;
  };
  // The present path of each of a group's data files, or nothing if it is not to be written.
  using Targets = std::vector<std::optional<std::filesystem::path>>;
  // A Striper over those of a group's data files that are within reach.
  struct Placer {
    std::vector<size_t> files;
    Striper striper;
  };

  void CatchUp(size_t group);
  std::optional<StoreDrive> FindDriveToWrite(size_t drive) const;
  Targets FindTargets(size_t group) const;
  void RequireTargets(size_t group, const Targets& targets) const;
  void RequireSafeToChange(const GroupIndex& index, bool frees_room) const;
  bool IsMirroredCache() const;
  Placer& PlacerFor(size_t group, const Targets& targets);
  void Reserve(size_t group, const Targets& targets, std::vector<PackedItem>& batch,
               const RoomMaker& make_room);
  void Write(size_t group, std::span<const PackedItem> batch) const;
  void Confirm(size_t group, std::span<const PackedItem> batch);

  Store store_;
  DriveFinder finder_;
  std::vector<std::optional<Placer>> placers_;  // Guarded by the index lock.
  mutable std::mutex mutex_;                    // Guards cached_.
  std::vector<CachedIndex> cached_;
};

}  // namespace deltafin::store
