#include "cli/files/output_guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/system/user_folders.h"
#include "cli/files/foreign_weights.h"
#include "cli/files/model_parts.h"
#include "cli/files/model_path.h"
#include "cli/flags/flag_values.h"
#include "install/import/folders.h"
#include "store/layout/manifest.h"

namespace deltafin::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostLinks = 40;

// The path and each link's target in turn, with their folders resolved. The last need not exist.
std::vector<fs::path> ListNames(fs::path path) {
  std::vector<fs::path> names;
  for (std::error_code error; !error && names.size() < kMostLinks;) {
    const fs::path folder = store::ResolveFolder(path.has_parent_path() ? path.parent_path() : ".");
    names.push_back(folder / path.filename());
    path = folder / fs::read_symlink(names.back(), error);
  }
  return names;
}

std::optional<int> FindDescriptor(const fs::path& path) {
  if (path == "/dev/stdin") return STDIN_FILENO;
  if (path == "/dev/stdout") return STDOUT_FILENO;
  return path == "/dev/stderr" ? std::optional(STDERR_FILENO) : std::nullopt;
}

// A regular file's device and inode. On a Mac only the descriptor tells a stream's device.
std::optional<std::pair<dev_t, ino_t>> IdentifyFile(const fs::path& path) {
  struct stat status = {};
  const std::optional<int> descriptor = FindDescriptor(path);
  const int result = descriptor ? fstat(*descriptor, &status) : stat(path.c_str(), &status);
  if (result != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

bool IsToBeMade(const fs::path& path) {
  std::error_code error;
  return !path.empty() && !FindDescriptor(path) && !fs::exists(path, error) && !error;
}

bool AreOneFile(const fs::path& first, const fs::path& second) {
  if (const auto file = IdentifyFile(first)) return file == IdentifyFile(second);
  return IsToBeMade(first) && IsToBeMade(second) &&
         ListNames(first).back() == ListNames(second).back();
}

void RequireDistinct(const FileFlag& output, const FileFlag& other) {
  if (!output.path || !other.path || !AreOneFile(*output.path, *other.path)) return;
  Fail(ErrorKind::kUsage, "{} would overwrite {}, which {} also names; give it another file",
       output.flag, output.path->string(), other.flag);
}

// The name under which the file is part of a model.
std::optional<fs::path> FindAsPartOfModel(const fs::path& path, std::span<const fs::path> models) {
  const auto file = IdentifyFile(path);
  if (!file && !IsToBeMade(path)) return std::nullopt;
  for (const fs::path& name : ListNames(path)) {
    if (IsPartOfModel(name)) return name;
  }
  if (!file) return std::nullopt;
  const auto is_same_file = [file](const fs::path& name) { return IdentifyFile(name) == file; };
  for (const fs::path& model : models) {
    if (auto name = FindPartOfModel(model, is_same_file)) return name;
  }
  return std::nullopt;
}

void RequireNotPartOfModel(const FileFlag& output, std::span<const fs::path> models) {
  if (!output.path) return;
  if (const std::optional<fs::path> part = FindAsPartOfModel(*output.path, models)) {
    Fail(ErrorKind::kUsage, "{} would overwrite {}, which is part of a model; give it another file",
         output.flag, part->string());
  }
}

// Describes the file that writing to the stream would harm, if there is one.
std::optional<std::string> FindHarm(const fs::path& stream, std::span<const FileFlag> named,
                                    std::span<const fs::path> models) {
  if (!IdentifyFile(stream)) return std::nullopt;
  if (const std::optional<fs::path> part = FindAsPartOfModel(stream, models)) {
    return part->string() + ", which is part of a model";
  }
  for (const FileFlag& other : named) {
    if (other.path && AreOneFile(stream, *other.path)) {
      return fmt::format("{}, which {} also names", other.path->string(), other.flag);
    }
  }
  return std::nullopt;
}

// Whether an output is sent to a stream on purpose, by a name such as /dev/stdout or /dev/fd/1.
bool NamesStream(const FileFlag& output) {
  if (!output.path) return false;
  const fs::path folder = output.path->lexically_normal().parent_path();
  return folder == "/dev" || folder == "/dev/fd" || folder == "/proc/self/fd";
}

void RequireNotInForeignInstall(const FileFlag& output) {
  if (NamesStream(output) || !output.path) return;
  RefuseForeignOutput(output.flag, *output.path);
}

void DivertErrors(bool is_stdout_safe) {
  const int other = is_stdout_safe ? dup(STDOUT_FILENO) : open("/dev/tty", O_WRONLY | O_CLOEXEC);
  if (other < 0) {
    close(STDERR_FILENO);
    return;
  }
  dup2(other, STDERR_FILENO);
  close(other);
}

// Nothing if the value is malformed, which is for the command to report.
std::optional<fs::path> FolderOfDrive(const std::string& value) try {
  return ParseDrive(value).folder;
} catch (const Error&) {
  return std::nullopt;
}

// The files that one command's flags name.
struct NamedFiles {
  void Note(const Flag& flag, const std::string& value) {
    if (flag.is_output) {
      outputs.push_back({flag.names, value});
      if (!flag.sidecar.empty()) outputs.push_back({flag.names, value + flag.sidecar});
    } else if (flag.type == "F") {
      inputs.push_back({flag.names, value});
    } else if (flag.type == "M" || flag.type == "STORE") {
      model = value;
    } else if (flag.type == "FOLDER" || flag.names == "--draft-model") {
      other_models.emplace_back(flag.names, value);
    } else if (flag.type.starts_with("DIR") && !value.empty()) {
      folders.push_back({flag.names, flag.type == "DIR" ? fs::path(value) : FolderOfDrive(value)});
    }
    is_elsewhere |= flag.names == "--machine";
  }

  void Check() const {
    std::vector<std::filesystem::path> models;
    if (auto folder = LocateModel(model)) models.push_back(std::move(*folder));
    for (const auto& [flag, name] : other_models) models.push_back(FindCheckpoint(name));
    RequireHarmlessOutputs(inputs, outputs, models);
    // Argodrive DS4's GGUF may be given beside its experts, or to name their folders.
    const auto is_import = [](const auto& named) {
      return named.first == "--from" && install::LeadsToImport(FindCheckpoint(named.second));
    };
    if (std::ranges::none_of(other_models, is_import)) {
      for (const auto& [flag, name] : other_models) RefuseGguf(flag, FindCheckpoint(name));
    }
    if (is_elsewhere) return;
    std::ranges::for_each(folders, RequireNotInForeignInstall);
    if (const auto cache = UserCacheFolder())
      RefuseForeignOutput("the cache folder, which XDG_CACHE_HOME sets,", *cache);
  }

  std::vector<FileFlag> inputs, outputs, folders;
  std::optional<std::string> model;
  std::vector<std::pair<std::string_view, std::string>> other_models;
  bool is_elsewhere = false;  // The drives are another machine's, and so are not folders.
};

}  // namespace

void RequireHarmlessOutputs(std::span<const FileFlag> inputs, std::span<const FileFlag> outputs,
                            std::span<const fs::path> models) {
  std::vector<FileFlag> taken(inputs.begin(), inputs.end());
  taken.push_back({"standard input", "/dev/stdin"});
  std::vector<FileFlag> named = taken;
  std::ranges::remove_copy_if(outputs, std::back_inserter(named), NamesStream);

  const std::optional<std::string> by_stdout = FindHarm("/dev/stdout", named, models);
  const std::optional<std::string> by_stderr = FindHarm("/dev/stderr", named, models);
  if (by_stderr) DivertErrors(!by_stdout);
  if (by_stdout || by_stderr) {
    Fail(ErrorKind::kUsage,
         "standard {} goes to {}; send it to another file. If `>` has emptied that one, restore it",
         by_stdout ? "output" : "error", by_stdout.value_or(by_stderr.value_or("")));
  }
  for (const FileFlag& output : outputs) {
    for (const FileFlag& other : taken) RequireDistinct(output, other);
    RequireNotPartOfModel(output, models);
    RequireNotInForeignInstall(output);
    taken.push_back(output);
  }
}

void GuardOutputsOf(Command& command) {
  for (Command& subcommand : command.subcommands) GuardOutputsOf(subcommand);
  if (!command.action) return;
  const auto named = std::make_shared<NamedFiles>();
  for (Flag& flag : command.flags) {
    if (!flag.take) continue;
    flag.take = [named, &flag, take = flag.take](const std::string& value) {
      take(value);
      named->Note(flag, value);
    };
  }
  command.action = [named, action = command.action] {
    named->Check();
    return action();
  };
}

}  // namespace deltafin::cli
