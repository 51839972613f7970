#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "cli/terminal/interrupt.h"
#include "install/exporter.h"

namespace deltafin::cli {

int Export(const ExportArgs& args) {
  const store::Store store = store::Store::Open(FindExistingStore(args.model));
  const std::filesystem::path to = store::ResolveFolder(args.to);
  WorkerPool workers({.cancellation = &CatchInterrupt()});
  const size_t files = install::ExportModel(store, to, workers);
  Notice(fmt::format("{} has the checkpoint's {} files", to.string(), files));
  return 0;
}

}  // namespace deltafin::cli
