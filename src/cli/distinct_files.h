#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

namespace deltafin {

struct FileFlag {
  std::string_view flag;
  std::optional<std::filesystem::path> path;
};

// Throws kUsage if writing an output would destroy an input or another output. Devices and pipes
// may be shared.
void RequireDistinctFiles(std::span<const FileFlag> inputs, std::span<const FileFlag> outputs);

// Throws kUsage if the output is one of the model's own files. Other files in its folder are the
// user's.
void RequireNotPartOfModel(const FileFlag& output, const std::filesystem::path& model);

}  // namespace deltafin
