#include "base/fail.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/model_path.h"
#include "install/exporter.h"

namespace deltafin {

int Export(const ExportArgs& args) {
  const Store store = Store::Open(FindExistingStore(args.model));
  const std::filesystem::path to = ResolveFolder(args.to);
  Crew crew({.cancellation = &CatchInterrupt()});
  ExportModel(store, to, crew);
  Notice(fmt::format("{} has the checkpoint's {} files", to.string(),
                     store.manifest.models[store.main_model()].files.size()));
  return 0;
}

}  // namespace deltafin
