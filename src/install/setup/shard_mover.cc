#include "install/setup/shard_mover.h"

#include <algorithm>

#include "base/fail.h"
#include "store/drives/guard.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

fs::path ReadLink(const fs::path& link) {
  return (link.parent_path() / fs::read_symlink(link)).lexically_normal();
}

// Whether a link below the folder, other than those given, leads to the file.
bool IsLinkedFrom(const fs::path& folder, const fs::path& file, const std::vector<fs::path>& own) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    std::error_code error;
    if (entry.is_symlink() && std::ranges::count(own, entry.path()) == 0 &&
        fs::equivalent(entry.path(), file, error)) {
      return true;
    }
  }
  return false;
}

// The files to delete for a shard, itself first. The hub's cache links each file of a snapshot to a
// blob, and perhaps that to a file that all repositories share. Any other link leads to a file that
// belongs to something else, and gives an empty list.
std::vector<fs::path> ListOwnFiles(const fs::path& shard) {
  if (!fs::is_symlink(shard)) return {shard};
  const fs::path repository = shard.parent_path().parent_path().parent_path();
  std::vector<fs::path> chain = {shard, ReadLink(shard)};
  if (chain[1].parent_path() != repository / "blobs") return {};
  if (IsLinkedFrom(repository, chain[1], chain)) return {shard};

  const fs::path cache = repository.parent_path();
  if (fs::is_symlink(chain[1]) && store::IsWithin(ReadLink(chain[1]), cache / "blobs") &&
      !IsLinkedFrom(cache, chain[1], chain)) {
    chain.push_back(ReadLink(chain[1]));
  }
  return chain;
}

}  // namespace

ShardMover::ShardMover(const store::Store& store, Source& source)
    : store_(store), source_(source), layout_(store, store.main_model()) {
  const std::vector<ModelFile>& files = store.manifest.models[store.main_model()].files;
  for (size_t file = 0; file < files.size(); ++file) {
    const fs::path shard = source.PathOf(file);
    if (!files[file].is_shard || !fs::exists(fs::symlink_status(shard))) continue;
    const std::vector<fs::path> own = ListOwnFiles(shard);
    if (own.empty()) {
      Notice(fmt::format("{} is a link to {}, which --move leaves alone", shard.string(),
                         ReadLink(shard).string()));
      continue;
    }
    // A blob may be gone already, if deleting was cut short before its link.
    const fs::path& data = own.back();
    const bool frees_space =
        fs::is_regular_file(fs::symlink_status(data)) && fs::hard_link_count(data) == 1;
    releases_.push_back(
        {file, layout_.ItemsOf(file).back().group, data, frees_space ? files[file].bytes : 0});
  }
}

void ShardMover::ReleaseAfter(size_t group, WorkerPool& workers) const {
  const std::vector<ModelFile>& files = store_.manifest.models[store_.main_model()].files;
  std::vector<ShardRelease> due = releases_;
  std::erase_if(due, [&](const ShardRelease& release) { return release.after_group != group; });
  workers.ForEach(due.size(), [&](size_t number) {
    const size_t file = due[number].file;
    if (!fs::exists(source_.PathOf(file))) return;
    const auto go_on = [&](uint64_t /*bytes*/) { workers.stop().ThrowIfRequested(); };
    if (layout_.IsWhole(file) &&
        layout_.Hash(file, files[file].digest, go_on) == files[file].digest)
      return;
    Fail(ErrorKind::kCorrupt, "the store does not give back {}, so that is kept; make a new store",
         source_.PathOf(file).string());
  });
  for (const ShardRelease& release : due) Release(release);
}

void ShardMover::Release(const ShardRelease& release) const {
  std::vector<fs::path> own = ListOwnFiles(source_.PathOf(release.file));
  std::ranges::reverse(own);  // A link outlives its target, so that a crash hides no file.
  source_.RequireUnchanged();
  source_.Close(release.file);
  store::DeleteCopied(store_, layout_.HoldersOf(release.file), own);
}

}  // namespace deltafin::install
