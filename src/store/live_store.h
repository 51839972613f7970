#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "store/drives/drive_finder.h"
#include "store/locks.h"
#include "store/store.h"
#include "store/striper.h"

namespace deltafin::store {

struct NumberedItem {
  size_t number = 0;  // In its group.
  Item item;
};

// An item as PackItem left it, and its payload.
struct Arrival {
  size_t number = 0;
  Item item;
  Bytes payload;
};

// A store whose items are added and dropped one by one, by any thread and by other processes. A
// crash at any point loses only what had not been added yet. It writes to a drive only where its
// id is found at the time.
class LiveStore {
 public:
  // Is told the room that some items are about to take, and may drop others.
  using RoomMaker = std::function<void(uint64_t bytes, const IndexLock& lock)>;

  // First replaces each index that is older than its spares on the drives.
  explicit LiveStore(Store store);

  // Its indexes are out of date.
  const Store& opened() const { return store_; }
  // Reads the index again if it has changed.
  std::shared_ptr<const GroupIndex> Refresh(size_t group);
  // As of the group's last refresh or change.
  Item At(ItemAddress address) const;

  io::File Pin(size_t group) const { return PinGroup(store_.folder, store_.groups[group].name()); }

  // They become unverified. Those that another has added meanwhile are left as they are.
  void Add(size_t group, std::vector<Arrival> arrivals, const RoomMaker& make_room = {});
  // Makes them absent, and gives their room back. They keep their checksums.
  void Drop(size_t group, std::span<const size_t> numbers, const IndexLock& lock);
  void Replace(size_t group, std::span<const NumberedItem> items, const IndexLock& lock);

 private:
  struct Seen {
    std::shared_ptr<const GroupIndex> index;
    uintmax_t file_bytes = 0;
    std::filesystem::file_time_type time;
  };
  // For each of a group's data files: where it is now, or nothing if it is not to be written.
  using Targets = std::vector<std::optional<std::filesystem::path>>;
  // Over the data files that are within reach.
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
  void Reserve(size_t group, const Targets& targets, std::vector<Arrival>& arrivals,
               const RoomMaker& make_room);
  void Write(size_t group, std::span<const Arrival> arrivals) const;
  void Confirm(size_t group, std::span<const Arrival> arrivals);

  Store store_;
  DriveFinder finder_;
  std::vector<std::optional<Placer>> placers_;  // Under the index lock.
  mutable std::mutex mutex_;
  std::vector<Seen> seen_;
};

}  // namespace deltafin::store
