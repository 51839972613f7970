#pragma once

#include <filesystem>

#include "format/catalog.h"

namespace deltafin {

// Throws kNotFound unless it is a folder with a config.json.
void RequireCheckpointFolder(const std::filesystem::path& folder);

// Reads the config and the shard headers of a Hugging Face checkpoint, and no weights. It writes
// nothing. A missing, damaged or unknown part throws an Error that names it and the remedy.
Catalog OpenCheckpoint(const std::filesystem::path& folder);

}  // namespace deltafin
