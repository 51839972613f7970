#include "open/foreign_install.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "format/checkpoint/shard_index.h"
#include "io/files/mounts.h"
#include "io/watchdog/watchdog.h"
#include "open/open_model.h"
#include "store/layout/manifest.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;
using ForeignKind = ForeignInstall::Kind;

// Bounds the search, in case the folder that was named holds no model but many other files.
constexpr size_t kMostExaminedEntries = 2000;

bool HasAnyOf(const fs::path& folder, std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [&](const char* name) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(folder / name, ignored));
  });
}

// `k3-experts` alone is no sign of a root, since the fork's further drives have such folders too.
bool IsUpstreamRoot(const fs::path& folder) {
  return HasAnyOf(folder, {"k3-meta", "k3-resident", "k3-resident-int8"});
}

bool IsUpstreamFolderName(const std::string& name) {
  return name == "k3-meta" || name.starts_with("k3-resident") || name.starts_with("k3-experts") ||
         name.starts_with("k3-draft");
}

bool IsOwnModel(const fs::path& folder) {
  return IsStore(folder) || HasAnyOf(folder, {kShardIndexName, "model.safetensors"});
}

std::vector<fs::path> ListSomeEntries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end;
       !error && entry != end && entries.size() < kMostExaminedEntries; entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

bool IsExpertFile(const fs::path& path) {
  return ExpertFileName::Parse(path.filename().string()).has_value();
}

bool HoldsExperts(const fs::path& folder) {
  return std::ranges::any_of(ListSomeEntries(folder), IsExpertFile);
}

bool IsGguf(const fs::path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  std::array<char, 4> magic = {};
  std::ifstream(path, std::ios::binary).read(magic.data(), magic.size());
  return std::string_view(magic.data(), magic.size()) == "GGUF";
}

// The path as it was written, and then where it leads: upstream's folders may be links to drives.
std::array<fs::path, 2> ListSpellings(const fs::path& path) {
  const fs::path written = fs::absolute(path.empty() ? "." : path).lexically_normal();
  return {written.has_filename() ? written : written.parent_path(), store::ResolveFolder(path)};
}

std::optional<fs::path> FindRootOfOwnFolder(const fs::path& path) {
  for (fs::path part = path; part.has_relative_path(); part = part.parent_path()) {
    if (IsUpstreamFolderName(part.filename().string()) && IsUpstreamRoot(part.parent_path())) {
      return part.parent_path();
    }
  }
  return std::nullopt;
}

// A drive that an install fills may be the only place with room for its import.
bool HasOtherUses(const fs::path& folder) {
  const char* home = std::getenv("HOME");
  const fs::path resolved = store::ResolveFolder(folder);
  return io::FindMount(resolved).point == resolved ||
         (home != nullptr && store::ResolveFolder(home) == resolved);
}

}  // namespace

std::optional<ForeignInstall> FindForeignInstall(const fs::path& path) {
  const io::BlockingCall call("examine", path);
  const auto spellings = ListSpellings(path);
  for (const fs::path& spelling : spellings) {
    if (IsUpstreamRoot(spelling)) return ForeignInstall{ForeignKind::kUpstream, spelling};
    if (const auto root = FindRootOfOwnFolder(spelling)) {
      return ForeignInstall{ForeignKind::kUpstream, *root};
    }
  }
  const fs::path& named = spellings.front();
  if (IsOwnModel(named)) return std::nullopt;
  if (IsGguf(named)) return ForeignInstall{ForeignKind::kGguf, named};
  if (IsExpertFile(named)) return ForeignInstall{ForeignKind::kExperts, named.parent_path()};
  const std::vector<fs::path> entries = ListSomeEntries(named);
  if (std::ranges::any_of(entries, IsExpertFile)) {
    return ForeignInstall{ForeignKind::kExperts, named};
  }
  if (HasAnyOf(named, {"k3-experts"})) return ForeignInstall{ForeignKind::kUpstream, named};
  const auto gguf = std::ranges::find_if(entries, IsGguf);
  if (gguf == entries.end()) return std::nullopt;
  return ForeignInstall{ForeignKind::kGguf, *gguf};
}

std::optional<ForeignInstall> FindForeignOwner(const fs::path& path) {
  const io::BlockingCall call("examine", path);
  for (const fs::path& spelling : ListSpellings(path)) {
    if (const auto root = FindRootOfOwnFolder(spelling)) {
      return ForeignInstall{ForeignKind::kUpstream, *root};
    }
    if (IsGguf(spelling)) return ForeignInstall{ForeignKind::kGguf, spelling};
    const auto owns = [&](const fs::path& folder) {
      return folder == spelling || IsExpertFile(spelling) || !HasOtherUses(folder);
    };
    std::error_code ignored;
    bool is_nearest = true;
    for (fs::path folder = spelling; folder.has_relative_path(); folder = folder.parent_path()) {
      if (!fs::is_directory(folder, ignored)) continue;
      if (IsUpstreamRoot(folder) && owns(folder)) {
        return ForeignInstall{ForeignKind::kUpstream, folder};
      }
      // A folder of experts has no subfolders of its own, so one that is there is the user's.
      if (std::exchange(is_nearest, false) && HoldsExperts(folder) && owns(folder)) {
        return ForeignInstall{ForeignKind::kExperts, folder};
      }
    }
  }
  return std::nullopt;
}

std::optional<ExpertFileName> ExpertFileName::Parse(std::string_view name) {
  ExpertFileName parsed;
  std::string_view rest = name;
  if (!Consume(rest, "L") || !ConsumeNumber(rest, parsed.layer) || !Consume(rest, "-E") ||
      !ConsumeNumber(rest, parsed.expert)) {
    return std::nullopt;
  }
  parsed.is_npz = rest == ".npz";
  const std::string unpadded =
      fmt::format("L{}-E{}.{}", parsed.layer, parsed.expert, parsed.is_npz ? "npz" : "bin");
  return name == unpadded ? std::optional(parsed) : std::nullopt;
}

}  // namespace deltafin
