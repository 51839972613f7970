#include "engine/saved_heat.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/console.h"
#include "base/error.h"
#include "base/user_folders.h"
#include "format/open_model.h"
#include "weights/local_experts.h"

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

std::optional<fs::path> FindCacheDir(const EngineOptions& options) {
  if (options.cache_dir && !options.cache_dir->empty()) return options.cache_dir;
  return UserCacheFolder();
}

}  // namespace

SavedHeat::SavedHeat(const EngineOptions& options, LocalExperts& experts) : heat_(experts.heat()) {
  const Catalog& catalog = experts.catalog();
  if (catalog.expert_count() == 0) return;
  const std::optional<fs::path> folder = FindCacheDir(options);
  if (!folder) {
    GiveUp("neither XDG_CACHE_HOME nor HOME names a folder");
    return;
  }
  const HeatFile file(*folder, catalog.identity, RoutedShapeOf(catalog.config));
  if (!IsStore(options.model) && LiesWithin(file.path(), options.model)) {
    GiveUp(fmt::format("{} is in the checkpoint's folder, which is never written to",
                       file.path().string()));
    return;
  }
  file_ = file;
  try {
    heat_.Remember(file.Read());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCorrupt) {
      Notice(fmt::format("{}; the experts' heat starts anew", error.what()));
    } else {
      GiveUp(error.what());
    }
  }
}

void SavedHeat::Save() {
  if (!file_) return;
  const std::vector<uint32_t> uses = heat_.TakeNewUses();
  if (std::ranges::max(uses) == 0) return;
  try {
    file_->Add(uses);
  } catch (const Error& error) {
    GiveUp(error.what());
  }
}

void SavedHeat::GiveUp(std::string_view reason) {
  Notice(fmt::format("the experts' heat is not saved: {}; --cache-dir can name another folder",
                     reason));
  file_.reset();
}

}  // namespace deltafin
