#pragma once

// How processes share a store whose items come and go. Each lock lasts while its file is open.

#include <filesystem>
#include <optional>
#include <string_view>

#include "io/files/file.h"

namespace deltafin::store {

// The exclusive right to change the indexes. The constructor waits, as File::Lock does.
class IndexLock {
 public:
  explicit IndexLock(const std::filesystem::path& store);

 private:
  io::File file_;
};

// Keeps other processes from evicting the group's items.
io::File PinGroup(const std::filesystem::path& store, std::string_view group_name);
// Locks a group for eviction, or gives nothing if it is pinned. Claims end before the index lock
// does, so that whoever holds the index lock can pin without waiting.
std::optional<io::File> TryToClaimGroup(const std::filesystem::path& store,
                                        std::string_view group_name, const IndexLock& lock);

// Fetching adds items to open data files, so those must not be replaced meanwhile. LockToFetch is
// shared and LockToReplace is exclusive. Both throw instead of waiting.
io::File LockToFetch(const std::filesystem::path& store);
io::File LockToReplace(const std::filesystem::path& store);

}  // namespace deltafin::store
