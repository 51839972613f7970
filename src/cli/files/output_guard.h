#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "cli/flags/flags.h"

namespace deltafin::cli {

struct FileFlag {
  std::string_view flag;
  std::optional<std::filesystem::path> path;
};

// Throws kUsage if an output, stdout or stderr leads to an input, to another output, or to a file
// of any model, store or Hugging Face cache. Hard links, and links that lead out of a model, are
// found for `models` only. Devices and pipes may be shared. If stderr is refused, it is first
// pointed elsewhere, so that the error itself does no harm.
void RequireHarmlessOutputs(std::span<const FileFlag> inputs, std::span<const FileFlag> outputs,
                            std::span<const std::filesystem::path> models);

// Makes the command and its subcommands refuse to start if an output would harm a model, an input
// or another output, or if an output or a folder lies in another engine's install. A flag of type F
// is an input unless it is marked as an output.
void GuardOutputsOf(Command& command);

}  // namespace deltafin::cli
