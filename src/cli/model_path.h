#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace deltafin {

// The folder that --model means, or else $DELTAFIN_ROOT. Throws if neither is given.
std::filesystem::path FindModel(const std::optional<std::string>& flag);

}  // namespace deltafin
