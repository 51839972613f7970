#pragma once

#include "format/provenance.h"
#include "store/store.h"

namespace deltafin::store {

// Throws kCorrupt if a shard is marked as damaged.
Provenance ReadStoreProvenance(const Store& store, size_t model);

// Records that bytes from the hub were wrong, and may have been used. This gives the store a new
// fingerprint, and stops the processes that have it open.
void RecordCorrection(const std::filesystem::path& store);

// Throws kCorrupt if the model is an import that has failed its check.
void RequireNotWrongImport(const Store& store, const StoredModel& model);
// What to do about such an import.
std::string SuggestMendingImport(const std::filesystem::path& store);

}  // namespace deltafin::store
