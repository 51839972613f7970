#pragma once

// Checking a store's files against their digests, and giving digests to a store that has none.

#include <cstddef>
#include <functional>
#include <vector>

#include "base/crew.h"
#include "format/store/store.h"
#include "install/problem.h"

namespace deltafin {

// Hashes those of a model's files that the store holds whole, and that `is_wanted` picks. Returns
// those that have another digest than they should. The others that had none get theirs in
// `digests`, which is indexed by file. A file that cannot be read throws.
struct DigestCheck {
  std::vector<Problem> problems;
  std::vector<std::string> digests;
};
DigestCheck CheckStoredDigests(const Store& store, size_t model,
                               const std::function<bool(size_t file)>& is_wanted, Crew& crew);

// Records what the check of the main model found. A file of which a share holds only a part is
// hashed in the source, if that is there and agrees with the part. Returns whether any digest was
// added.
bool AddDigests(Store& store, const DigestCheck& check, Crew& crew);

}  // namespace deltafin
