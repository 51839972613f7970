#pragma once

#include <filesystem>

namespace deltafin::io {

// Marks a folder as `tmutil addexclusion` does, so that Time Machine leaves out all that it holds.
// The mark moves with the folder. It changes the folder's ctime, but no file's. A refusal is
// ignored.
void ExcludeFromBackups(const std::filesystem::path& folder);

}  // namespace deltafin::io
