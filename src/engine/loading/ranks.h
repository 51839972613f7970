#pragma once

#include <filesystem>
#include <functional>

#include "engine/options.h"

namespace deltafin {

// Sets the options' model, and joins the job if mpirun has started several ranks. Returns true if
// the command is to go on: alone, or as rank 0, until the options' link is let go. Any other rank
// runs experts here until the job ends, and then gets false.
bool TakeRank(EngineOptions& options, const std::function<std::filesystem::path()>& find_model);

}  // namespace deltafin
