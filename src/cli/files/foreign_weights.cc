#include "cli/files/foreign_weights.h"

#include <optional>
#include <string>

#include "base/fail.h"
#include "base/strings.h"
#include "cli/files/model_path.h"
#include "hub/repository.h"
#include "install/doctor/recovery.h"
#include "install/import/folders.h"
#include "open/foreign_install.h"

namespace deltafin::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailOnGguf(std::string_view named_by, const fs::path& file) {
  Fail(ErrorKind::kUsage,
       "{} leads to {}, a GGUF, which can be neither run nor imported: Deltafin runs the released "
       "weights exactly, and conversion to GGUF changes some tensors for good, and usually rounds "
       "most.\nDownload the model with `deltafin setup`, or `deltafin setup {}`. If this is "
       "Argodrive DS4's spine, its experts can be kept: give their folder to `deltafin setup "
       "--from`.",
       named_by, file.string(), hub::kK31Repository);
}

std::string DescribeInstall(const ForeignInstall& install) {
  if (install.kind == ForeignInstall::Kind::kGguf) {
    return fmt::format("{}, an install of Argodrive DS4 with its spine rounded in a GGUF",
                       install.path.string());
  }
  return fmt::format("{}, {}", install.path.string(),
                     install.kind == ForeignInstall::Kind::kUpstream
                         ? "an install of upstream Deltafin or its fork"
                         : "a folder of experts from Argodrive DS4 or upstream Deltafin");
}

// Beside the install is on its drive, and so is inside it where the install is the drive's top.
fs::path ProposeStore(const fs::path& install) {
  const bool is_folder = fs::is_directory(install);
  for (size_t number = 1;; ++number) {
    const std::string suffix = number == 1 ? "-store" : fmt::format("-store-{}", number);
    fs::path folder = (is_folder ? install : install.parent_path()) / ("deltafin" + suffix);
    if (FindForeignOwner(folder)) {
      folder = install;
      while (const auto owner = FindForeignOwner(folder)) folder = fs::path(owner->path) += suffix;
    }
    if (std::error_code ignored; !fs::exists(folder, ignored)) return folder;
  }
}

// The command names a store unless setup's own choice is free, so that it works as it stands.
std::string SuggestImport(const ForeignInstall& install) {
  std::string command = "deltafin setup --from " + QuoteForShell(install.path.string());
  const std::optional<fs::path> usual = LocateStoreForImport();
  const bool is_taken = usual && install::HasStoreRemains(*usual);
  if (!usual || is_taken || FindForeignOwner(*usual)) {
    command += " --model " + QuoteForShell(ProposeStore(install.path).string());
  }
  return fmt::format(
      "To import it, run `{}`. Add --drive to choose the drives, or --dry-run to see the plan.{}",
      command,
      is_taken
          ? fmt::format(
                "\nTo use the store that you have, give --model {}, or set DELTAFIN_ROOT to that.",
                QuoteForShell(usual->string()))
          : "");
}

}  // namespace

void RefuseForeignModel(std::string_view named_by, const fs::path& model) {
  if (install::HasStoreRemains(model)) return;
  std::optional<ForeignInstall> install = FindForeignInstall(model);
  if (!install) return;
  if (install->kind == ForeignInstall::Kind::kGguf) {
    if (!install::LeadsToImport(model)) FailOnGguf(named_by, install->path);
    install->path = store::ResolveFolder(model);  // The experts may be in its subfolders.
  }
  Fail(ErrorKind::kUsage,
       "{} leads to {}, which this Deltafin neither runs in place nor writes to.\n{}", named_by,
       DescribeInstall(*install), SuggestImport(*install));
}

void RefuseForeignOutput(std::string_view named_by, const fs::path& path) {
  const std::optional<ForeignInstall> install = FindForeignOwner(path);
  if (!install) return;
  if (install->kind == ForeignInstall::Kind::kGguf) {
    Fail(ErrorKind::kUsage, "{} would overwrite {}, which is a GGUF; give it another path",
         named_by, install->path.string());
  }
  Fail(ErrorKind::kUsage,
       "{} leads into {}, which is never written to; name a path outside that folder.\n{}",
       named_by, DescribeInstall(*install), SuggestImport(*install));
}

void RefuseGguf(std::string_view named_by, const fs::path& path) {
  const std::optional<ForeignInstall> install = FindForeignInstall(path);
  if (install && install->kind == ForeignInstall::Kind::kGguf) FailOnGguf(named_by, install->path);
}

}  // namespace deltafin::cli
