#pragma once

// The copies of each index that lie on the drives. They know more than the store's folder does if
// that was restored from a backup, or if a copy of it has added experts.

#include <optional>
#include <string_view>

#include "store/store.h"

namespace deltafin::store {

// Nothing if it is absent or damaged, or the drive hangs.
std::optional<GroupIndex> ReadSpareIndex(const Manifest& manifest, const StoreDrive& drive,
                                         std::string_view group_name);
// The newest on any drive.
std::optional<GroupIndex> ReadNewestSpareIndex(const Store& store, std::string_view group_name);

// Whether writing by the store's own index would overwrite data that the spare knows of.
bool Supersedes(const Store& store, const GroupIndex& spare, const GroupIndex& own);
// Throws, with the remedy, if it does.
void RequireNotSuperseded(const Store& store, const GroupIndex& spare, const GroupIndex& own);

}  // namespace deltafin::store
