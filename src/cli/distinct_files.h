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

// Throws kUsage if the output is, or leads to, a file of any model, store or Hugging Face cache, or
// if `model` reaches it by a link. Other files in a model's folder are the user's.
void RequireNotPartOfModel(const FileFlag& output, const std::filesystem::path& model);

// Both of those for all that a command reads and writes, its standard streams included. If stderr
// is refused, it is first pointed elsewhere, so that the error itself does no harm.
void RequireHarmlessOutputs(std::span<const FileFlag> inputs, std::span<const FileFlag> outputs,
                            std::span<const std::filesystem::path> models);

}  // namespace deltafin
