#include "cli/files/model_path.h"

#include <cstdlib>

#include "base/fail.h"
#include "base/system/machine.h"
#include "base/system/user_folders.h"
#include "format/checkpoint/checkpoint.h"
#include "open/open_model.h"

namespace deltafin::cli {
namespace {

namespace fs = std::filesystem;

// Looks in the checkout around the build folder, at CMake's link, and in the installed data.
fs::path FindMiniature() {
  const fs::path bin = ProgramPath().parent_path();
  const fs::path installed = (bin / DELTAFIN_DATA_FROM_PROGRAM / "mini-k3").lexically_normal();
  for (const fs::path& folder :
       {bin.parent_path() / "models/mini-k3", bin / "mini-k3", installed}) {
    std::error_code error;
    if (fs::exists(folder / "config.json", error)) return fs::canonical(folder);
  }
  Fail(ErrorKind::kNotFound,
       "the miniature is not at {}; give --model the models/mini-k3 folder of a checkout",
       installed.string());
}

std::string NameModel(const std::optional<std::string>& flag) {
  const char* root = std::getenv("DELTAFIN_ROOT");
  return flag.value_or(root != nullptr ? root : "");
}

std::optional<fs::path> FindUserStore() {
  const std::optional<fs::path> data = UserDataFolder();
  return data ? std::optional(*data / "store") : std::nullopt;
}

}  // namespace

std::optional<fs::path> FindModelIfAny(const std::optional<std::string>& flag) {
  const std::string name = NameModel(flag);
  if (!name.empty()) return FindCheckpoint(name);
  std::optional<fs::path> store = FindUserStore();
  std::error_code error;
  if (!store || !fs::exists(*store, error)) return std::nullopt;
  return store;
}

fs::path FindModel(const std::optional<std::string>& flag) {
  if (const std::optional<fs::path> model = FindModelIfAny(flag)) return *model;
  Fail(ErrorKind::kNotFound,
       "no model is named, and you have no store yet; install K3 with `deltafin setup`, give "
       "--model the folder of a checkpoint or a store, or try the bundled miniature with --model "
       "mini");
}

fs::path FindStore(const std::optional<std::string>& flag) {
  std::string name = NameModel(flag);
  if (name == "mini") {
    Fail(ErrorKind::kUsage,
         "mini is a checkpoint, not a store; make a store of it with `deltafin setup --from mini "
         "--model FOLDER`");
  }
  if (!name.empty()) return name;
  if (const std::optional<fs::path> store = FindUserStore()) return *store;
  Fail(ErrorKind::kUsage, "HOME is not set, so you have no data folder; give --model the store");
}

fs::path FindExistingStore(const std::optional<std::string>& flag) {
  fs::path folder = FindStore(flag);
  if (!IsStore(folder)) {
    Fail(ErrorKind::kNotFound, "there is no store at {}; give --model a folder that setup made",
         folder.string());
  }
  return folder;
}

fs::path FindCheckpoint(const std::string& name) {
  return name == "mini" ? FindMiniature() : fs::path(name);
}

std::optional<std::string> FindMissingTokenizerFile(const std::filesystem::path& files) {
  for (const char* name : {"tiktoken.model", "tokenizer_config.json"}) {
    if (!std::filesystem::exists(files / name)) return name;
  }
  return std::nullopt;
}

text::Tokenizer LoadTokenizer(const std::filesystem::path& model) {
  const std::filesystem::path files = FindModelFiles(model);
  const std::optional<std::string> missing = FindMissingTokenizerFile(files);
  if (!missing) return text::Tokenizer::Load(files);
  RequireCheckpointFolder(files);
  Fail(ErrorKind::kNotFound,
       "{} has no {}, which a text needs; download it, or give --prompt-ids to run", files.string(),
       *missing);
}

}  // namespace deltafin::cli
