#pragma once

#include <filesystem>
#include <optional>

#include "install/setup/setup_options.h"
#include "store/store.h"

namespace deltafin::install {

// A store on the chosen drives whose own folder is gone, and which holds the model that setup is
// asked for. It is opened from its spares as the store in `folder`, and nothing is written.
std::optional<store::Store> FindOrphan(const std::filesystem::path& folder,
                                       const SetupOptions& options);

}  // namespace deltafin::install
