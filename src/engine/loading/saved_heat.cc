#include "engine/loading/saved_heat.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/console.h"
#include "engine/loading/cache_folder.h"
#include "weights/experts/local_experts.h"

namespace deltafin {

SavedHeat::SavedHeat(const EngineOptions& options, LocalExperts& experts) : heat_(experts.heat()) {
  const Catalog& catalog = experts.catalog();
  if (catalog.expert_count() == 0) return;
  try {
    const HeatFile& file = file_.emplace(FindCacheFolder(options, "heat").parent_path(),
                                         catalog.identity, RoutedShapeOf(catalog.config));
    heat_.Remember(file.Read());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCorrupt) {
      Notice(fmt::format("{}; the experts' heat starts anew", error.what()));
    } else {
      GiveUp(error);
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
    GiveUp(error);
  }
}

void SavedHeat::GiveUp(const Error& cause) {
  Notice(DescribeUnsaved("the experts' heat is not saved", cause));
  file_.reset();
}

}  // namespace deltafin
