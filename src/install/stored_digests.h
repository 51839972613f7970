#pragma once

// Checking a store's files against their digests, and giving digests to a store that has none.

#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/threads/worker_pool.h"
#include "install/doctor/problem.h"
#include "store/store.h"

namespace deltafin::install {

struct DigestCheck {
  std::vector<Problem> problems;  // One for each file that has another digest than it should.
  // Each hashed file's expected digest, or its actual one if none was known. Others are empty.
  std::vector<std::string> digests;
  std::set<size_t> wrong_files;
};
// Hashes those of a model's files that the store holds whole, and that `is_wanted` picks. A file
// that cannot be read throws.
DigestCheck CheckStoredDigests(const store::Store& store, size_t model,
                               const std::function<bool(size_t file)>& is_wanted,
                               WorkerPool& workers);

// Puts what the check of the main model found in the manifest, and returns whether that changed it.
// A file of which a share holds only a part is hashed in the source, if that is there and agrees
// with the part.
bool RecordDigests(store::Store& store, const DigestCheck& check, WorkerPool& workers);

}  // namespace deltafin::install
