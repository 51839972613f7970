#include "install/import/folders.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/console.h"
#include "base/fail.h"
#include "base/sizes.h"
#include "format/checkpoint/shard_index.h"
#include "format/foreign/upstream_metadata.h"
#include "io/files/file.h"
#include "io/files/raw_values.h"
#include "open/foreign_install.h"
#include "store/drives/drives.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

constexpr auto kForkVariables =
    std::to_array({"K3_EXPERT_DIR_B", "K3_EXPERT_HOT_DIR", "K3_EXPERT_DIR_C"});
constexpr auto kDs4Variables = std::to_array(
    {"DS4_K3_EXPERT_DIR", "DS4_K3_EXPERT_DIR_B", "DS4_K3_EXPERT_DIR_C", "DS4_K3_EXPERT_DIR_D"});
constexpr auto kDs4Keys = std::to_array({"kimi-k3.experts.primary_dir", "kimi-k3.experts.dir_b"});
// The keys come before the tensors, and after at most the tokenizer.
constexpr size_t kGgufMetadataBytes = 32 * kMiB;

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool IsVariableSet(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0';
}

class SourceSorter {
 public:
  void Add(const fs::path& path) {
    const std::optional<ForeignInstall> install = FindForeignInstall(path);
    if (!install) {
      std::error_code ignored;
      if (fs::exists(path / kShardIndexName, ignored) || !AddSubfolders(path))
        (fs::exists(path / "config.json", ignored) ? checkpoints_ : unknown_).push_back(path);
    } else if (install->kind == ForeignInstall::Kind::kExperts) {
      AddExperts(install->path);
    } else if (install->kind == ForeignInstall::Kind::kGguf) {
      if (!AddKeys(install->path) && !AddSubfolders(path)) unknown_.push_back(path);
    } else if (const fs::path named = fs::absolute(path).lexically_normal();
               (named / "").parent_path().filename().string().starts_with("k3-experts")) {
      AddExperts(path);  // Without its root, whose spine may be another model's.
    } else {
      AddRoot(install->path);
    }
  }

  bool has_weights() const { return root_ || has_keys_ || !folders_.empty(); }

  SortedSources Finish(bool is_import) {
    for (const std::string& note : notes_) Notice(note);
    const bool has_weights = this->has_weights();
    if (checkpoints_.size() + unknown_.size() == 1 && !has_weights && !is_import) {
      return {checkpoints_.empty() ? unknown_[0] : checkpoints_[0]};
    }
    if (checkpoints_.size() > 1) {
      Fail(ErrorKind::kUsage, "{} and {} are both checkpoints; give --from only one",
           checkpoints_[0].string(), checkpoints_[1].string());
    }
    for (const fs::path& path : unknown_) {
      if (FindForeignInstall(path) && has_weights) continue;  // DS4's spine.
      if (!IsFolder(path))
        Fail(ErrorKind::kNotFound, "--from {} is not a folder; mount it, or leave it out",
             path.string());
      if (!has_weights && !is_import) {
        Fail(ErrorKind::kNotFound, "--from {} holds neither a checkpoint nor experts; leave it out",
             path.string());
      }
      AddExperts(path);
      // It may have held folders of experts, which --move has emptied.
      for (const fs::path& entry : store::ListEntries(path)) {
        if (IsFolder(entry) && access(entry.c_str(), R_OK) == 0) AddExperts(entry);
      }
    }
    if (has_weights || !unknown_.empty()) AddVariables();
    if (root_) folders_.insert(folders_.begin(), *root_);
    return {checkpoints_.empty() ? std::nullopt : std::optional(checkpoints_[0]), folders_};
  }

 private:
  void AddExperts(const fs::path& folder) {
    const fs::path resolved = store::ResolveFolder(folder);
    if (std::ranges::count(folders_, resolved) == 0) folders_.push_back(resolved);
  }

  // A further drive of the fork may have a root's name for its experts, and no spine.
  void AddRoot(const fs::path& root) {
    const fs::path experts = root / "k3-experts";
    if (IsFolder(experts)) {
      AddExperts(experts);
    } else if (fs::is_symlink(experts)) {
      Fail(ErrorKind::kNotFound, "{} leads to {}, which is not there; mount it", experts.string(),
           fs::read_symlink(experts).string());
    }
    if (!IsFolder(root / "k3-meta") && !IsFolder(root / "k3-resident")) return;
    for (const char* name : {"config.json", kUpstreamInventoryName}) {
      if (fs::exists(root / "k3-meta" / name)) continue;
      Fail(ErrorKind::kNotFound,
           "{} is missing; restore it with upstream's setup, or give --from only {}, and the spine "
           "is downloaded",
           (root / "k3-meta" / name).string(), experts.string());
    }
    const fs::path resolved = store::ResolveFolder(root);
    if (root_ && *root_ != resolved) {
      Fail(ErrorKind::kUsage,
           "{} and {} both have a spine; of one, give --from only its k3-experts", root_->string(),
           resolved.string());
    }
    root_ = resolved;
  }

  bool AddSubfolders(const fs::path& folder) {
    bool has_any = false;
    for (const fs::path& entry : store::ListEntries(folder)) {
      if (!IsFolder(entry)) continue;
      const std::optional<ForeignInstall> install = FindForeignInstall(entry);
      if (!install || install->kind != ForeignInstall::Kind::kExperts) continue;
      AddExperts(entry);
      has_any = true;
    }
    return has_any;
  }

  // Finds each key with its length before it, and a string's type after it.
  bool AddKeys(const fs::path& gguf) {
    const io::File file = io::File::OpenToRead(gguf);
    std::string start(std::min<uint64_t>(file.Size(), kGgufMetadataBytes), '\0');
    file.Read(0, std::as_writable_bytes(std::span(start)));
    const size_t known = folders_.size();
    for (size_t number = 0; number < kDs4Keys.size(); ++number) {
      const std::string key = kDs4Keys[number];
      const std::string sought = static_cast<char>(key.size()) + std::string(7, '\0') + key +
                                 '\x08' + std::string(3, '\0');
      const size_t found = start.find(sought);
      const size_t value = found + sought.size() + sizeof(uint64_t);
      if (found == std::string::npos || value > start.size()) continue;
      const std::string name =
          start.substr(value, io::ValueAt<uint64_t>(start, value - sizeof(uint64_t)));
      // The variables override the keys, as in DS4.
      const bool is_overridden = std::getenv(kDs4Variables[number]) != nullptr;
      has_keys_ |= is_overridden;
      if (name.empty() || is_overridden) continue;
      if (IsFolder(gguf.parent_path() / name)) {
        AddExperts(gguf.parent_path() / name);
      } else {
        notes_.push_back(fmt::format("{} names the experts' folder {:?}, which is not there",
                                     gguf.string(), name));
      }
    }
    has_keys_ |= folders_.size() > known;
    return has_keys_;
  }

  // One machine may have both engines, with different models.
  void AddVariables() {
    const bool is_ds4 = !root_ && std::ranges::any_of(kDs4Variables, IsVariableSet);
    using Names = std::span<const char* const>;
    for (const char* name : is_ds4 ? Names(kDs4Variables) : Names(kForkVariables)) {
      if (!IsVariableSet(name)) continue;
      const fs::path folder = std::getenv(name);
      if (!IsFolder(folder)) {
        Fail(ErrorKind::kNotFound, "{} is {}, which is not a folder; mount it, or unset that", name,
             folder.string());
      }
      AddExperts(folder);
    }
  }

  std::optional<fs::path> root_;
  std::vector<fs::path> folders_;
  std::vector<fs::path> checkpoints_;
  std::vector<fs::path> unknown_;
  std::vector<std::string> notes_;
  bool has_keys_ = false;  // A GGUF is DS4's spine.
};

}  // namespace

SortedSources SortImportSources(std::span<const fs::path> named, bool is_import) {
  SourceSorter sorter;
  for (const fs::path& path : named) sorter.Add(path);
  return sorter.Finish(is_import);
}

bool LeadsToImport(const fs::path& path) {
  const std::optional<ForeignInstall> install = FindForeignInstall(path);
  if (install && install->kind != ForeignInstall::Kind::kGguf) return true;
  SourceSorter sorter;
  sorter.Add(path);
  return sorter.has_weights();
}

bool IsImport(const store::Manifest& manifest) {
  return std::ranges::any_of(
      manifest.models, [](const store::StoredModel& model) { return model.imported.has_value(); });
}

std::optional<fs::path> FindUpstreamRoot(std::span<const fs::path> folders) {
  std::error_code ignored;
  if (folders.empty() || !fs::exists(folders[0] / "k3-meta" / kUpstreamInventoryName, ignored))
    return std::nullopt;
  return folders[0];
}

void OfferUpstreamDrafters(const fs::path& root, store::Manifest& manifest) {
  for (const auto& [name, folder] :
       {std::pair(store::kDsparkModel, "k3-draft-dspark"),
        std::pair(store::kSmallQwenModel, "k3-draft-qwen3-0.6b-base"),
        std::pair(store::kLargeQwenModel, "k3-draft-qwen3-1.7b-base")}) {
    const std::optional<size_t> model = manifest.FindModel(name);
    if (model && IsFolder(root / folder)) manifest.models[*model].source = root / folder;
  }
}

}  // namespace deltafin::install
