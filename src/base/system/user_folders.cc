#include "base/system/user_folders.h"

#include <cstdlib>

namespace deltafin {
namespace {

namespace fs = std::filesystem;

#ifdef __APPLE__
constexpr const char* kDataInHome = "Library/Application Support";
constexpr const char* kCachesInHome = "Library/Caches";
#else
constexpr const char* kDataInHome = ".local/share";
constexpr const char* kCachesInHome = ".cache";
#endif

// The XDG specification says to ignore a relative path.
std::optional<fs::path> FolderNamedBy(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || !fs::path(value).is_absolute()) return std::nullopt;
  return value;
}

std::optional<fs::path> FindFolder(const char* variable, const char* in_home) {
  if (const auto named = FolderNamedBy(variable)) return *named / "deltafin";
  if (const auto home = FolderNamedBy("HOME")) return *home / in_home / "deltafin";
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> UserDataFolder() { return FindFolder("XDG_DATA_HOME", kDataInHome); }

std::optional<fs::path> UserCacheFolder() { return FindFolder("XDG_CACHE_HOME", kCachesInHome); }

}  // namespace deltafin
