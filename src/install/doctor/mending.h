#pragma once

// Putting back files that a store has lost. The caller holds the lock.

#include <cstddef>
#include <string>

#include "base/crew.h"
#include "format/store/store.h"
#include "install/source.h"

namespace deltafin {

// A file that should have a plain copy: from the stripes, or else from the source.
std::string ReadStoredFile(const Store& store, size_t model, size_t file);
void SavePlainCopy(const Store& store, const StoredModel& model, const ModelFile& file,
                   std::string bytes);

// Mends the plain copies of all models. Throws if one cannot be.
void MendPlainCopies(const Store& store);
// Mends the group if one of its data files is missing or cut short. Throws if it cannot.
void MendLostFiles(const Store& store, Group& group, Source& source, Crew& crew);

}  // namespace deltafin
