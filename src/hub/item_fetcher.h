#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "hub/remote_model.h"
#include "store/live_store.h"

namespace deltafin::hub {

// The most that FetchItems holds only in memory, and so the most that a crash makes it fetch twice.
// It is two of K3's experts.
inline constexpr size_t kBatchBytes = 36'000'000;

// Fetches absent items of one group, packs them, and adds them to the store as unverified. Pass at
// most kBatchBytes, or a single item. Any thread may call it.
void FetchItems(const RemoteModel& remote, store::LiveStore& store, size_t group,
                std::span<const store::NumberedItem> items, const RequestContext& context,
                const store::LiveStore::RoomMaker& make_room = {});

// The folder for partial downloads of items that are larger than kBatchBytes.
std::filesystem::path IncomingFolder(const std::filesystem::path& store);

}  // namespace deltafin::hub
