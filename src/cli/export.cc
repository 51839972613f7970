#include "base/fail.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/model_path.h"
#include "format/open_model.h"
#include "install/exporter.h"

namespace deltafin {

int Export(const ExportArgs& args) {
  const std::filesystem::path folder = FindStore(args.model);
  if (!IsStore(folder)) {
    Fail(ErrorKind::kNotFound, "there is no store at {}; give --model a folder that setup made",
         folder.string());
  }
  const Store store = Store::Open(folder);
  const std::filesystem::path to = ResolveFolder(args.to);
  Crew crew({.cancellation = &CatchInterrupt()});
  ExportModel(store, to, crew);
  Notice(fmt::format("{} has the checkpoint's {} files", to.string(),
                     store.manifest.models[store.main_model()].files.size()));
  return 0;
}

}  // namespace deltafin
