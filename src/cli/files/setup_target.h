#pragma once

// Which store `setup` works on.

#include <filesystem>
#include <optional>
#include <string>

#include "install/setup/setup_options.h"

namespace deltafin::cli {

// Sets the options' store from --model, else $DELTAFIN_ROOT, else the user's store for the model
// that the other options ask for. K3.1's store implies its repository. Throws kUsage.
void ChooseSetupTarget(const std::optional<std::string>& flag, install::SetupOptions& options);

// How to run a store that is ready, and how to select it if commands would not do so by default.
std::string SuggestRunning(const std::filesystem::path& store);

}  // namespace deltafin::cli
