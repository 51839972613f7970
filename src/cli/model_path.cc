#include "cli/model_path.h"

#include <cstdlib>

#include "base/fail.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Beside the build folder, wherever the checkout has been moved, or else where it was built.
fs::path FindMiniature() {
  std::error_code error;
  const fs::path program = fs::read_symlink("/proc/self/exe", error);
  for (const fs::path& folder :
       {program.parent_path().parent_path() / "models/mini-k3", fs::path(DELTAFIN_MINI_PATH)}) {
    if (fs::exists(folder / "config.json", error)) return folder;
  }
  Fail(ErrorKind::kNotFound,
       "the miniature is not at {}; give --model the models/mini-k3 folder of a checkout",
       DELTAFIN_MINI_PATH);
}

}  // namespace

fs::path FindModel(const std::optional<std::string>& flag) {
  const char* root = std::getenv("DELTAFIN_ROOT");
  const std::string name = flag.value_or(root != nullptr ? root : "");
  if (name.empty()) {
    Fail(ErrorKind::kNotFound,
         "no model is named; give --model the folder of a Kimi K3 checkpoint, set DELTAFIN_ROOT to "
         "it, or try the bundled miniature with --model mini");
  }
  return name == "mini" ? FindMiniature() : fs::path(name);
}

}  // namespace deltafin
