#pragma once

// Keeps commands out of other engines' installs, and says how to import them.

#include <filesystem>
#include <string_view>

namespace deltafin::cli {

// Throws kUsage if `model`, which `named_by` gave, is another engine's install or a GGUF.
void RefuseForeignModel(std::string_view named_by, const std::filesystem::path& model);
// Throws kUsage if writing to `path`, which `named_by` gave, would change such an install.
void RefuseForeignOutput(std::string_view named_by, const std::filesystem::path& path);
// Throws kUsage if `path` is a GGUF, or a folder whose only weights are in one.
void RefuseGguf(std::string_view named_by, const std::filesystem::path& path);

}  // namespace deltafin::cli
