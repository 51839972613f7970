#include "cli/files/model_path.h"

#include <cstdlib>

#include "base/console.h"
#include "base/fail.h"
#include "base/system/machine.h"
#include "base/system/user_folders.h"
#include "cli/files/foreign_weights.h"
#include "format/checkpoint/checkpoint.h"
#include "hub/repository.h"
#include "install/doctor/recovery.h"
#include "install/store_contents.h"
#include "open/foreign_install.h"
#include "open/open_model.h"

namespace deltafin::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultSource = "the default of --model";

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
  return flag.value_or(ReadRootVariable().value_or(""));
}

const char* NameSource(const std::optional<std::string>& flag) {
  if (NameModel(flag).empty()) return kDefaultSource;
  return flag ? "--model" : "DELTAFIN_ROOT";
}

bool IsPresent(const std::optional<fs::path>& path) {
  std::error_code ignored;
  return path && fs::exists(*path, ignored);
}

bool MeansK31Store(const std::string& name) { return name == kK31Name && !IsPresent(name); }

fs::path RequireOwnStore(const char* named_by, const std::optional<fs::path>& folder) {
  if (!folder) {
    Fail(ErrorKind::kUsage, "HOME is not set, so you have no data folder; give --model the store");
  }
  RefuseForeignModel(named_by, *folder);
  if (!install::HasStoreRemains(*folder)) RefuseForeignOutput(named_by, *folder);
  return *folder;
}

void RequireK31Installed(const std::optional<std::string>& flag) {
  if (!MeansK31Store(NameModel(flag)) || IsPresent(LocateUserStore(ModelFamily::kK31))) return;
  Fail(ErrorKind::kNotFound,
       "you have no store of K3.1 in your data folder; install it with `deltafin setup {}`, or "
       "give --model its folder",
       hub::kK31Repository);
}

bool IsUnfinishedStore(const fs::path& folder) try {
  return install::CountContents(store::Store::Open(folder)).is_unfinished();
} catch (const Error&) {
  return true;
}

}  // namespace

std::optional<fs::path> LocateModel(const std::optional<std::string>& flag) {
  const std::string name = NameModel(flag);
  if (name.empty()) return LocateDefaultModel();
  return MeansK31Store(name) ? LocateUserStore(ModelFamily::kK31) : FindCheckpoint(name);
}

std::optional<fs::path> LocateDefaultModel() {
  std::optional<fs::path> k3 = LocateUserStore(ModelFamily::kK3);
  if (!k3 || install::HasStoreRemains(*k3)) return k3;
  std::optional<fs::path> k31 = LocateUserStore(ModelFamily::kK31);
  if (k31 && install::HasStoreRemains(*k31)) return k31;
  return IsPresent(k3) ? k3 : std::nullopt;
}

// K3.1 may be in the usual folder, since a folder of experts does not tell its model beforehand.
std::optional<fs::path> LocateUserStore(ModelFamily family) {
  const std::optional<fs::path> data = UserDataFolder();
  if (!data) return std::nullopt;
  fs::path usual = *data / "store";
  if (family != ModelFamily::kK31) return usual;
  const fs::path own = *data / "store-k3.1";
  return !IsPresent(own) && ReadFamilyIfSound(usual) == family ? usual : own;
}

std::optional<fs::path> LocateStoreForImport() {
  if (!ReadRootVariable() || IsRootVariableForeign()) return LocateUserStore(ModelFamily::kK3);
  std::optional<fs::path> named = LocateModel(std::nullopt);
  return named && IsPresent(*named / "config.json") ? std::nullopt : named;
}

std::optional<fs::path> FindModelIfAny(const std::optional<std::string>& flag) {
  RequireK31Installed(flag);
  std::optional<fs::path> model = LocateModel(flag);
  if (model) RefuseForeignModel(NameSource(flag), *model);
  return model;
}

fs::path FindModel(const std::optional<std::string>& flag) {
  if (const std::optional<fs::path> model = FindModelIfAny(flag)) {
    if (PassesOverK31(flag) && IsUnfinishedStore(*model)) NoteOtherStore();
    return *model;
  }
  if (IsInForeignInstall()) RefuseForeignModel("the current folder", ".");
  Fail(ErrorKind::kNotFound,
       "no model is named, and you have no store yet; install K3 with `deltafin setup`, give "
       "--model the folder of a checkpoint or a store, or try the bundled miniature with --model "
       "mini");
}

fs::path FindStore(const std::optional<std::string>& flag) {
  if (NameModel(flag) == "mini") {
    Fail(ErrorKind::kUsage,
         "mini is a checkpoint, not a store; make a store of it with `deltafin setup --from mini "
         "--model FOLDER`");
  }
  const std::optional<fs::path> folder = LocateModel(flag);
  return RequireOwnStore(NameSource(flag), folder ? folder : LocateUserStore(ModelFamily::kK3));
}

fs::path FindExistingStore(const std::optional<std::string>& flag) {
  RequireK31Installed(flag);
  fs::path folder = FindStore(flag);
  if (!IsStore(folder)) {
    Fail(ErrorKind::kNotFound, "there is no store at {}; give --model a folder that setup made",
         folder.string());
  }
  return folder;
}

fs::path FindUserStore(ModelFamily family) {
  return RequireOwnStore(kDefaultSource, LocateUserStore(family));
}

fs::path FindCheckpoint(const std::string& name) {
  return name == "mini" ? FindMiniature() : fs::path(name);
}

bool PassesOverK31(const std::optional<std::string>& flag) {
  const std::optional<fs::path> k31 = LocateUserStore(ModelFamily::kK31);
  return NameModel(flag).empty() && IsPresent(k31) && k31 != LocateDefaultModel();
}

void NoteOtherStore() {
  Notice(fmt::format("this is your store of K3; --model {} selects that of K3.1", kK31Name));
}

std::optional<std::string> ReadRootVariable() {
  const char* root = std::getenv("DELTAFIN_ROOT");
  return root != nullptr && *root != '\0' ? std::optional<std::string>(root) : std::nullopt;
}

bool IsInForeignInstall() {
  const std::optional<ForeignInstall> here = FindForeignInstall(".");
  return here && here->kind != ForeignInstall::Kind::kGguf;
}

bool IsRootVariableForeign() {
  const std::optional<std::string> root = ReadRootVariable();
  return root && !install::HasStoreRemains(*root) && FindForeignInstall(*root);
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
