#pragma once

// Tells the files of models from the user's own, which may lie beside them. Damage in a model is
// for the command to report, so neither function throws for it.

#include <filesystem>
#include <vector>

namespace deltafin {

// Whether a checkpoint, a drafter, a store, a store's drive or the Hugging Face cache has or would
// take a file of that absolute name. A final link is not followed.
bool IsPartOfModel(const std::filesystem::path& file);

// The files in and under the model's folder, and for a store also on its drives and in its sources.
std::vector<std::filesystem::path> ListFilesAround(const std::filesystem::path& model);

}  // namespace deltafin
