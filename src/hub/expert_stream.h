#pragma once

#include <filesystem>

#include "format/catalog.h"

namespace deltafin::hub {

// Like OpenModel, but for a store from the hub that lacks experts, the catalog has a supply that
// fetches them. No other catalog touches the network.
Catalog OpenModelToRun(const std::filesystem::path& model);

}  // namespace deltafin::hub
