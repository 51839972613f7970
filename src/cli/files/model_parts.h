#pragma once

// Tells the files of models from the user's own, which may lie beside them. Damage in a model is
// for the command to report, so neither function throws for it.

#include <filesystem>
#include <functional>
#include <optional>

namespace deltafin::cli {

// Whether a checkpoint, a drafter, a store, a store's drive or the Hugging Face cache has or would
// take a file of that absolute name. A final link is not followed.
bool IsPartOfModel(const std::filesystem::path& file);

using FileTest = std::function<bool(const std::filesystem::path&)>;

// Finds a wanted file under the model's folder, or on a store's drives or in its sources. A hung
// drive's search is abandoned, so `is_wanted` may outlive the call and must own all that it uses.
std::optional<std::filesystem::path> FindPartOfModel(const std::filesystem::path& model,
                                                     const FileTest& is_wanted);

}  // namespace deltafin::cli
