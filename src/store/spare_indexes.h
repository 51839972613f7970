#pragma once

// Spares are the backup copies of each index on the drives. They are newer than the store's own if
// its folder was restored from a backup, or if a copy of that folder has added experts.

#include <optional>
#include <string_view>

#include "store/store.h"

namespace deltafin::store {

// Gives nothing if the spare is absent or damaged, or the drive hangs.
std::optional<GroupIndex> ReadSpareIndex(const Manifest& manifest, const StoreDrive& drive,
                                         std::string_view group_name);
std::optional<GroupIndex> ReadNewestSpareIndex(const Store& store, std::string_view group_name);

// Whether writing by the store's own index would overwrite data that the spare knows of.
bool Supersedes(const Store& store, const GroupIndex& spare, const GroupIndex& own);
// Throws kCorrupt, with the remedy, if the spare supersedes the store's own index.
void RequireNotSuperseded(const Store& store, const GroupIndex& spare, const GroupIndex& own);

}  // namespace deltafin::store
