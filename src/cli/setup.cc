#include <algorithm>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/model_path.h"
#include "cli/output.h"
#include "cli/store_tables.h"
#include "install/census.h"
#include "install/installer.h"
#include "io/file.h"

namespace deltafin {
namespace {

SetupOptions ChooseOptions(const SetupArgs& args) {
  SetupOptions options = {.store = FindStore(args.model),
                          .drives = args.drives,
                          .copies = args.copies,
                          .move = args.move,
                          .dry_run = args.dry_run,
                          .crew = {args.workers, &CatchInterrupt()}};
  if (args.from) options.from = FindCheckpoint(*args.from);
  if (args.move && args.from == "mini") {
    Fail(ErrorKind::kUsage, "--move would delete the bundled miniature; leave it out");
  }
  return options;
}

std::string DescribePlan(const Installer& installer) {
  const Store& store = installer.store();
  std::string text = fmt::format("Store {}\n\n{}\n", store.folder.string(),
                                 FormatDrives(store.manifest, installer.planned_bytes()));
  if (installer.pending_bytes() > 0) {
    text += fmt::format("{} of weights to write, by their original size.\n",
                        FormatBytes(installer.pending_bytes()));
  }
  if (installer.released_bytes() > 0) {
    text += fmt::format("{} of shards to delete from {}, each once its copy is verified.\n",
                        FormatBytes(installer.released_bytes()),
                        store.manifest.models[store.main_model()].source.string());
  }
  return text;
}

void WarnOfIdleCopies(const Manifest& manifest) {
  if (manifest.copies > 0 &&
      std::ranges::count(manifest.drives, false, &StoreDrive::is_retiring) == 1) {
    Notice("copies go to other drives, and with one drive there are none");
  }
}

// A typing error, or a drive that is not mounted, would otherwise fill another drive unnoticed.
void WarnOfAbsentFolders(const Store& store) {
  for (const StoreDrive& drive : store.manifest.drives) {
    if (drive.is_retiring || drive.folder == store.folder) continue;
    const std::filesystem::path present = NearestThatExists(drive.folder);
    if (present == drive.folder) continue;
    Notice(fmt::format("{} does not exist yet, so its data goes to the drive that holds {}",
                       drive.folder.string(), present.string()));
  }
}

}  // namespace

int Setup(const SetupArgs& args) {
  Installer installer(ChooseOptions(args));
  const Store& store = installer.store();
  WarnOfIdleCopies(store.manifest);
  WarnOfAbsentFolders(store);
  PrintResult(DescribePlan(installer));
  if (args.dry_run) {
    PrintResult("Nothing was changed.\n");
    return 0;
  }
  try {
    installer.Run();
  } catch (const Error& error) {
    Fail(error.kind(), "{}\nNothing is lost: the same command goes on from where it stopped.",
         error.what());
  }
  PrintResult(fmt::format("{}{}\nThe store is ready; to try it, {} with a --prompt.\n",
                          installer.pending_bytes() > 0 ? "\n" : "",
                          FormatContents(TakeCensus(store)), SuggestCommand("run", store.folder)));
  return 0;
}

}  // namespace deltafin
