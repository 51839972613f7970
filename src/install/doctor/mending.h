#pragma once

// Putting back files that a store has lost. The caller holds the lock.

#include <cstddef>
#include <string>

#include "base/threads/worker_pool.h"
#include "install/source.h"
#include "store/store.h"

namespace deltafin::install {

// A file that should have a plain copy: from the stripes, or else from the source.
std::string ReadStoredFile(const store::Store& store, size_t model, size_t file);
void SavePlainCopy(const store::Store& store, const store::StoredModel& model,
                   const ModelFile& file, std::string bytes);

// Mends the plain copies of all models. Throws if one cannot be.
void MendPlainCopies(const store::Store& store);
// Mends the group if one of its data files is missing or cut short. Throws if it cannot.
void MendLostFiles(const store::Store& store, store::Group& group, Source& source,
                   WorkerPool& workers);

}  // namespace deltafin::install
