#pragma once

#include <filesystem>

#include "format/store/store.h"

namespace deltafin {

// Whether the folder is a store, or what is left of one.
bool HasStoreRemains(const std::filesystem::path& folder);

// Opens a store from the soundest and newest of its records and their spares, and writes nothing.
// Throws if some record has no sound copy.
Store RecoverStore(const std::filesystem::path& folder);

}  // namespace deltafin
