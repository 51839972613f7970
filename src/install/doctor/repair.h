#pragma once

// Getting back what a store has lost. A caller that writes must hold LockStore.

#include <cstddef>
#include <string>

#include "base/threads/worker_pool.h"
#include "install/source.h"
#include "store/store.h"

namespace deltafin::install {

// Throws unless each stripe has a file that opens, or the source is there. It reads no weights.
void RequireRecoverable(const store::Store& store, const store::Group& group,
                        const store::Item& item, Source& source);

// Reads an item's payload from the store, or else from the source. Throws both causes if neither
// has it.
Bytes RecoverPayload(const store::Store& store, const store::Group& group, const store::Item& item,
                     Source& source);

// Reads a file that should have a plain copy, from the stripes or else from the source.
std::string ReadStoredFile(const store::Store& store, size_t model, size_t file);
void SavePlainCopy(const store::Store& store, const store::StoredModel& model,
                   const ModelFile& file, std::string bytes);

// Rewrites every model's missing or damaged plain copies. Throws if one cannot be recovered.
void RepairPlainCopies(const store::Store& store);
// Repairs the group if one of its data files is missing or cut short. Throws if it cannot.
void RepairLostFiles(const store::Store& store, store::Group& group, Source& source,
                     WorkerPool& workers);

}  // namespace deltafin::install
