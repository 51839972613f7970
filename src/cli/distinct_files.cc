#include "cli/distinct_files.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.h"
#include "format/store/manifest.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

bool AreOneFile(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  if (fs::exists(first, ignored))
    return fs::is_regular_file(first, ignored) && fs::equivalent(first, second, ignored);
  return !first.empty() && ResolveFolder(first) == ResolveFolder(second);
}

void RequireDistinct(const FileFlag& output, const FileFlag& other) {
  if (!output.path || !other.path || !AreOneFile(*output.path, *other.path)) return;
  Fail(ErrorKind::kUsage, "{} would overwrite {}, which {} also names; give it another file",
       output.flag, output.path->string(), other.flag);
}

bool IsNamedLikeModelFile(const fs::path& file) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"config.json", "generation_config.json", "model.safetensors.index.json",
       "preprocessor_config.json", "tiktoken.model", "tokenizer.json", "tokenizer_config.json",
       kManifestName, kSpareManifestName});
  return file.extension() == ".safetensors" || file.extension() == ".idx" ||
         std::ranges::find(kNames, file.filename().string()) != kNames.end();
}

// Everything in a store's folder on a drive is the store's.
bool IsOnStoreDrive(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file.parent_path() / kSpareManifestName, ignored) &&
         !fs::exists(file.parent_path() / kManifestName, ignored);
}

}  // namespace

void RequireDistinctFiles(std::span<const FileFlag> inputs, std::span<const FileFlag> outputs) {
  std::vector<FileFlag> taken(inputs.begin(), inputs.end());
  for (const FileFlag& output : outputs) {
    for (const FileFlag& other : taken) RequireDistinct(output, other);
    taken.push_back(output);
  }
}

void RequireNotPartOfModel(const FileFlag& output, const fs::path& model) {
  if (!output.path) return;
  const fs::path path = *output.path;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  // Either the output or the model's file may be a link.
  for (const fs::path& file :
       {ResolveFolder(path.parent_path()) / path.filename(), fs::canonical(path, ignored)}) {
    if (IsOnStoreDrive(file) ||
        (IsWithin(file, ResolveFolder(model)) && IsNamedLikeModelFile(file))) {
      Fail(ErrorKind::kUsage,
           "{} would overwrite {}, which is part of a model; give it another file", output.flag,
           path.string());
    }
  }
}

}  // namespace deltafin
