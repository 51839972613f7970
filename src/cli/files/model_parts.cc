#include "cli/files/model_parts.h"

#include <algorithm>
#include <deque>
#include <initializer_list>
#include <utility>
#include <vector>

#include "base/error.h"
#include "format/checkpoint/shard_index.h"
#include "io/files/file.h"
#include "io/watchdog/deadline.h"
#include "open/open_model.h"
#include "store/drives/drives.h"
#include "store/store.h"

namespace deltafin::cli {
namespace {

namespace fs = std::filesystem;

// Bounds on the search, in case the folder that was named is a whole disk and not a model.
constexpr size_t kDeepestFolder = 3;
constexpr size_t kMostListedEntries = 20'000;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsOneOf(const fs::path& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name.string()) != names.end();
}

bool IsNamedLikeCheckpointFile(const fs::path& name) {
  return name.extension() == ".safetensors" ||
         IsOneOf(name, {kShardIndexName, "config.json", "generation_config.json",
                        "preprocessor_config.json", "tiktoken.model", "tokenizer.json",
                        "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                        "vocab.json", "merges.txt", "chat_template.jinja", "LICENSE", "README.md",
                        // Either manifest would make the folder a store.
                        store::kManifestName, store::kSpareManifestName});
}

bool IsInShardIndex(const fs::path& folder, const fs::path& name) {
  // An empty file is no shard, and a redirected stream is often one. K3's index is slow to read.
  std::error_code error;
  if (fs::file_size(folder / name, error) == 0 || error) return false;
  try {
    const io::File index = io::File::OpenToRead(folder / kShardIndexName);
    const auto read = [&](uint64_t offset, std::span<std::byte> into) { index.Read(offset, into); };
    return ShardIndex::Read(kShardIndexName, index.Size(), read).shards.contains(name.string());
  } catch (const Error&) {
    return false;
  }
}

// `name` is relative to the folder.
bool IsPartOfCheckpoint(const fs::path& folder, const fs::path& name) {
  if (!Exists(folder / kShardIndexName) && !Exists(folder / "model.safetensors")) return false;
  return (!name.has_parent_path() && IsNamedLikeCheckpointFile(name)) ||
         IsInShardIndex(folder, name);
}

bool IsPartOfStore(const fs::path& folder, const fs::path& name) {
  if (!IsStore(folder)) return false;
  const fs::path first = *name.begin();
  if (first == name)
    return name.string().starts_with(store::kManifestName) || name == store::kCorrectionName;
  // Each model has a folder for the copies of its small files.
  return IsOneOf(first, {"index", "locks", "incoming", store::kMainModel}) ||
         Exists(store::IndexPath(folder, first.string() + ".files"));
}

// Everything in a store's folder on a drive is the store's.
bool IsPartOfDrive(const fs::path& folder, const fs::path& name) {
  return folder.filename().string().starts_with("deltafin-") &&
         !Exists(folder / store::kManifestName) && !name.has_parent_path() &&
         (Exists(folder / store::kSpareManifestName) ||
          IsOneOf(name.extension(), {".dat", ".idx"}));
}

// A repository's blobs may be links to those that the whole cache shares.
bool IsPartOfHubCache(const fs::path& folder, const fs::path& name) {
  if (*name.begin() != "blobs") return false;
  return Exists(folder / "snapshots") || Exists(folder / ".locks") || folder.filename() == "hub";
}

struct Place {
  fs::path drive;  // What counts as hung if the folder does not answer.
  fs::path folder;
};

std::vector<Place> ListPlacesOf(const fs::path& model) {
  const fs::path root = store::ResolveFolder(model);
  std::vector<Place> places = {{root, root}};
  if (!IsStore(model)) return places;
  try {
    store::Manifest manifest = store::ReadStoreManifest(model);
    store::FindDrives(manifest);
    for (const store::StoreDrive& drive : manifest.drives) {
      if (!drive.is_missing) places.push_back({drive.folder, store::DataFolder(manifest, drive)});
    }
    for (const store::StoredModel& stored : manifest.models) {
      if (!stored.source.empty()) places.push_back({stored.source, stored.source});
    }
  } catch (const Error&) {
    return places;
  }
  return places;
}

std::optional<fs::path> FindUnder(const fs::path& root, const FileTest& is_wanted) {
  std::deque<std::pair<fs::path, size_t>> folders = {{root, 0}};
  for (size_t entries = 0; !folders.empty(); folders.pop_front()) {
    const auto [folder, depth] = folders.front();
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      if (++entries > kMostListedEntries) return std::nullopt;
      if (std::error_code ignored; !entry->is_directory(ignored)) {
        if (is_wanted(entry->path()) && IsPartOfModel(entry->path())) return entry->path();
      } else if (depth < kDeepestFolder) {
        folders.emplace_back(entry->path(), depth + 1);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

bool IsPartOfModel(const fs::path& file) {
  fs::path folder = file.parent_path();
  fs::path name = file.filename();
  for (size_t depth = 0; depth <= kDeepestFolder && !name.empty(); ++depth) {
    if (IsPartOfStore(folder, name) || IsPartOfDrive(folder, name) ||
        IsPartOfHubCache(folder, name) || IsPartOfCheckpoint(folder, name)) {
      return true;
    }
    if (!folder.has_relative_path()) break;
    name = folder.filename() / name;
    folder = folder.parent_path();
  }
  return false;
}

std::optional<fs::path> FindPartOfModel(const fs::path& model, const FileTest& is_wanted) {
  for (const Place& place : ListPlacesOf(model)) {
    const auto find = [place, is_wanted] { return FindUnder(place.folder, is_wanted); };
    if (auto found = io::CallWithDeadline(place.drive, find).value_or(std::nullopt)) return found;
  }
  return std::nullopt;
}

}  // namespace deltafin::cli
