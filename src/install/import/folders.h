#pragma once

// Which folders an import takes its files from.

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "store/layout/manifest.h"

namespace deltafin::install {

struct SortedSources {
  std::optional<std::filesystem::path> checkpoint;
  // Upstream's root, if there is one, and then the folders of experts. All are resolved.
  std::vector<std::filesystem::path> folders;
};

// Sorts what --from named, and adds the folders that the engines' own variables and GGUF keys name.
// A folder that holds no weights counts as a checkpoint unless others make this an import, or
// `is_import` does: --move leaves such folders. Throws for a folder that is absent.
SortedSources SortImportSources(std::span<const std::filesystem::path> named, bool is_import);

// Whether the path is another engine's install, holds its experts, or is a GGUF that names them.
bool LeadsToImport(const std::filesystem::path& path);
bool IsImport(const store::Manifest& manifest);

// Upstream's root, among sorted folders.
std::optional<std::filesystem::path> FindUpstreamRoot(
    std::span<const std::filesystem::path> folders);
// Makes upstream's copies of the store's drafters their sources. A download checks and takes those.
void OfferUpstreamDrafters(const std::filesystem::path& root, store::Manifest& manifest);

}  // namespace deltafin::install
