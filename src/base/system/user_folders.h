#pragma once

// Deltafin's folders in the places that the system has for a user. They need not exist. Nothing if
// the environment names no home.

#include <filesystem>
#include <optional>

namespace deltafin {

std::optional<std::filesystem::path> UserDataFolder();
std::optional<std::filesystem::path> UserCacheFolder();

}  // namespace deltafin
