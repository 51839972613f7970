#pragma once

// How processes share a store whose items come and go. Each lock lasts while its file is open.

#include <filesystem>
#include <optional>
#include <string_view>

#include "io/files/file.h"

namespace deltafin::store {

// The right to change the indexes. It waits for its turn, as File::Lock does.
class IndexLock {
 public:
  explicit IndexLock(const std::filesystem::path& store);

 private:
  io::File file_;
};

// Keeps other processes from evicting the group's items.
io::File PinGroup(const std::filesystem::path& store, std::string_view group_name);
// Nothing if the group is pinned. Claims end before the index lock does, so that whoever holds that
// can pin without waiting.
std::optional<io::File> TryToClaimGroup(const std::filesystem::path& store,
                                        std::string_view group_name, const IndexLock& lock);

// Items are added to the data files that a process has open, so it must not have them replaced.
// Any number may hold the first, or one the second. Both throw sooner than wait.
io::File LockToFetch(const std::filesystem::path& store);
io::File LockToReplace(const std::filesystem::path& store);

}  // namespace deltafin::store
