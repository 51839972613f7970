#include "install/shard_mover.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/fail.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// The hub's cache links each file of a snapshot to a blob. Any other link leads to a file that
// belongs to something else.
std::optional<fs::path> FindOwnData(const fs::path& shard) {
  if (!fs::is_symlink(shard)) return fs::exists(shard) ? std::optional(shard) : std::nullopt;
  fs::path target = (shard.parent_path() / fs::read_symlink(shard)).lexically_normal();
  if (target.parent_path() == (shard.parent_path() / "../../blobs").lexically_normal()) {
    return target;
  }
  Notice(fmt::format("{} is a link to {}, which --move leaves alone", shard.string(),
                     target.string()));
  return std::nullopt;
}

// For each file, the last group that holds some of it, or nothing if the store will lack some.
std::vector<std::optional<size_t>> FindLastGroups(const Store& store) {
  const size_t model = store.main_model();
  std::vector<std::optional<size_t>> last(store.manifest.models[model].files.size(), 0);
  for (size_t number = 0; number < store.groups.size(); ++number) {
    const Group& group = store.groups[number];
    if (group.model != model) continue;
    for (const Item& item : group.index.Items()) {
      const bool is_left_out = group.is_stored() && !item.is_present();
      for (const Extent& extent : item.source) {
        if (is_left_out) last.at(extent.file).reset();
        if (last.at(extent.file)) last[extent.file] = number;
      }
    }
  }
  return last;
}

}  // namespace

ShardMover::ShardMover(const Store& store, Source& source) : store_(store), source_(source) {
  const std::vector<ModelFile>& files = store.manifest.models[store.main_model()].files;
  const std::vector<std::optional<size_t>> last_groups = FindLastGroups(store);
  is_doomed_.resize(files.size());
  for (size_t file = 0; file < files.size(); ++file) {
    const std::optional<size_t> last_group = last_groups[file];
    if (!files[file].is_shard || !last_group) continue;
    const std::optional<fs::path> data = FindOwnData(source.PathOf(file));
    if (!data) continue;
    // A blob may be gone already, if deleting was cut short before its link.
    is_doomed_[file] = fs::exists(*data);
    if (is_doomed_[file]) source.Open(file);
    const bool frees_space = is_doomed_[file] && fs::hard_link_count(*data) == 1;
    releases_.push_back({file, *last_group, *data, frees_space ? files[file].bytes : 0});
  }
}

void ShardMover::Compare(const Group& group, Crew& crew) const {
  if (group.model != store_.main_model()) return;
  const auto is_doomed = [&](const Extent& extent) -> bool { return is_doomed_[extent.file]; };
  std::vector<Item> items = group.index.Items();
  std::erase_if(items,
                [&](const Item& item) { return std::ranges::none_of(item.source, is_doomed); });
  uint64_t bytes = 0;
  for (const Item& item : items) bytes += item.original_bytes();
  Meter meter(fmt::format("Comparing {} with its source", group.name()), bytes);
  group.ForgetPages();
  crew.ForEach(items.size(), [&](size_t number) {
    const Item& item = items[number];
    const Bytes original = RestoreItem(item, store_.ReadPayload(group, item));
    std::span<const std::byte> rest(original);
    for (const Extent& extent : item.source) {
      if (is_doomed(extent) &&
          !Holds(*source_.Open(extent.file), extent.offset, rest.first(extent.bytes))) {
        Fail(ErrorKind::kCorrupt,
             "{} has changed since it was stored, so it is kept; delete it yourself if the store "
             "has the version that you want",
             source_.PathOf(extent.file).string());
      }
      rest = rest.subspan(extent.bytes);
    }
    meter.Add(original.size());
  });
}

void ShardMover::ReleaseAfter(size_t group) const {
  for (const ShardRelease& release : releases_) {
    if (release.after_group != group) continue;
    source_.Close(release.file);
    for (const fs::path& path : {release.data, source_.PathOf(release.file)}) {
      std::error_code error;
      fs::remove(path, error);
      if (!error) continue;
      Fail(ErrorKind::kIo, "cannot delete {}: {}; allow that, or go on without --move",
           path.string(), error.message());
    }
  }
}

}  // namespace deltafin
