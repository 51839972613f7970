#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/store/store.h"
#include "install/shard_mover.h"

namespace deltafin {

// Sets the drives' shares, by their rates and within their room, and returns the bytes that each
// will hold. A store that is placed as `before` keeps its shares while they fit. Throws kIo if any
// drive would fill up at any point of the writing.
std::vector<uint64_t> PlanSpace(Store& store, const Manifest& before,
                                std::span<const ShardRelease> releases);

}  // namespace deltafin
