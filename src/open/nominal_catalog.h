#pragma once

// What a config alone says about a model's size.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "format/catalog.h"
#include "open/expert_form.h"

namespace deltafin {

// A catalog with the shapes and typical sizes that a store of the model would have, with plain
// experts. It is on no drive, and nothing is ever read for it. Throws like ParseConfig.
Catalog MakeNominalCatalog(std::string_view config_json, const std::string& source);
// MakeNominalCatalog for the folder's config.json.
Catalog OpenNominalCatalog(const std::filesystem::path& folder);

// The catalog as it would be with a store's typical experts of that form, which are on no drive.
Catalog WithTypicalExperts(Catalog catalog, ExpertForm form);

// The text model's size as a checkpoint, and its typical size as a store with experts of the same
// form, for any kind of catalog.
uint64_t CheckpointBytes(const Catalog& catalog);
uint64_t StoreBytes(const Catalog& catalog, double share_of_experts = 1);

}  // namespace deltafin
