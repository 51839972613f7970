#pragma once

// Deltafin's folders in the system's per-user locations. They need not exist. Both functions return
// nothing if the environment names no home folder.

#include <filesystem>
#include <optional>

namespace deltafin {

std::optional<std::filesystem::path> UserDataFolder();
std::optional<std::filesystem::path> UserCacheFolder();

}  // namespace deltafin
