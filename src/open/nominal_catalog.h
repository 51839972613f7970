#pragma once

// What a config alone says about a model's size.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "format/catalog.h"

namespace deltafin {

// The shapes and typical sizes that a store of the model would have, on no drive: nothing is ever
// read for it. Throws like ParseConfig.
Catalog MakeNominalCatalog(std::string_view config_json, const std::string& source);
// From the folder's config.json.
Catalog OpenNominalCatalog(const std::filesystem::path& folder);

// Both are of the text model, whatever the catalog was opened from. A store's size is typical.
uint64_t CheckpointBytes(const Catalog& catalog);
uint64_t StoreBytes(const Catalog& catalog, double share_of_experts = 1);

}  // namespace deltafin
