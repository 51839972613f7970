#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "hub/remote_model.h"
#include "store/live_store.h"

namespace deltafin::hub {

// The most that a call holds only in memory, and so the most that a crash has fetched twice. It is
// two of K3's experts.
inline constexpr size_t kBatchBytes = 36'000'000;

// Fetches absent items of one group, packs them, and adds them to the store as unverified. They are
// kBatchBytes at most, or a single item. Any thread may call it.
void FetchItems(const RemoteModel& remote, store::LiveStore& store, size_t group,
                std::span<const store::NumberedItem> items, const RequestContext& context,
                const store::LiveStore::RoomMaker& make_room = {});

// Where the first parts of larger items wait for their last.
std::filesystem::path IncomingFolder(const std::filesystem::path& store);

}  // namespace deltafin::hub
