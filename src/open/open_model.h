#pragma once

// A model is a checkpoint's folder or a store's.

#include <filesystem>
#include <optional>

#include "format/catalog.h"
#include "io/disk/drive_choice.h"

namespace deltafin {

bool IsStore(const std::filesystem::path& model);

// Writes nothing. A missing or damaged part throws an Error that names it and the remedy.
Catalog OpenModel(const std::filesystem::path& model);

// The folder with the model's config and tokenizer. A store's are checked first.
std::filesystem::path FindModelFiles(const std::filesystem::path& model);

// Which model it is, by its config. Throws like OpenModel.
ModelFamily ReadFamily(const std::filesystem::path& model);
// Nothing if the config is missing or damaged.
std::optional<ModelFamily> ReadFamilyIfSound(const std::filesystem::path& model);

// A store's drives in their order, with the rates that its data was placed by. A missing drive has
// its last known folder.
std::vector<io::DriveChoice> ListStoreDrives(const std::filesystem::path& store);

}  // namespace deltafin
