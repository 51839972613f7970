#include "engine/loading/cache_folder.h"

#include "base/fail.h"
#include "base/system/user_folders.h"
#include "open/open_model.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

bool LiesWithin(const fs::path& path, const fs::path& folder) {
  std::error_code ignored;
  fs::path above = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  for (; above.has_relative_path(); above = above.parent_path()) {
    if (fs::equivalent(above, folder, ignored)) return true;
  }
  return false;
}

}  // namespace

fs::path FindCacheFolder(const EngineOptions& options, std::string_view part) {
  const bool is_named = options.cache_dir && !options.cache_dir->empty();
  const std::optional<fs::path> root = is_named ? options.cache_dir : UserCacheFolder();
  if (!root) Fail(ErrorKind::kIo, "neither XDG_CACHE_HOME nor HOME names a folder");
  fs::path folder = *root / part;
  if (!IsStore(options.model) && LiesWithin(folder, options.model)) {
    Fail(ErrorKind::kIo, "{} is in the checkpoint's folder, which is never written to",
         folder.string());
  }
  return folder;
}

std::string DescribeUnsaved(std::string_view loss, const Error& cause) {
  return fmt::format("{}: {}; --cache-dir can name another folder", loss, cause.what());
}

}  // namespace deltafin
