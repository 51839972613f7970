#include "io/files/unindexed_folder.h"

#include "io/watchdog/deadline.h"

namespace deltafin::io {

namespace fs = std::filesystem;

fs::path UnindexedFolder(const fs::path& folder) {
  fs::path unindexed = fs::path(folder) += ".noindex";
  const auto exists = [&](const fs::path& path) {
    const auto look = [path] {
      std::error_code ignored;
      return fs::exists(path, ignored);
    };
    return CallWithDeadline(folder.parent_path(), look).value_or(false);
  };
#ifdef __APPLE__
  if (!exists(folder)) return unindexed;
#endif
  return exists(unindexed) ? unindexed : folder;
}

}  // namespace deltafin::io
