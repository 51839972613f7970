#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "install/setup/shard_mover.h"
#include "store/store.h"

namespace deltafin::install {

// What setup takes from this machine. An import comes after the download, group by group.
struct LocalSupply {
  std::span<const ShardRelease> releases;
  std::function<bool(store::ItemAddress)> is_imported;  // Empty unless there is an import.
};

// Sets the drives' shares, by their rates and within their room, and returns the bytes that each
// will hold. A store that is placed as `before` keeps its shares while they fit. Throws kIo if any
// drive would fill up at any point of the writing. A streamed store is planned with its cap full,
// or if it has no cap, with LeastCapBytes of experts.
std::vector<uint64_t> PlanSpace(store::Store& store, const store::Manifest& before,
                                const LocalSupply& supply);

// Throws kIo unless the drives have room for a group's next generation now. The plan counts on the
// room of replaced files, which comes back only when no process has them open.
void RequireRoomToReplace(const store::Store& store, const store::Group& group);

// The most that an item can take on all drives together, however it packs.
uint64_t LargestRoom(const store::Manifest& manifest, const store::Item& item);
// The room for two layers' experts, which a long prompt may need at once.
uint64_t LeastCapBytes(const store::Store& store);

}  // namespace deltafin::install
