#include "install/exporter.h"

#include <atomic>
#include <map>
#include <set>
#include <span>

#include "base/fail.h"
#include "format/checkpoint/file_digests.h"
#include "install/source.h"
#include "install/stored_digests.h"
#include "store/drives/placement.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

fs::path PartialPath(fs::path path) { return path += ".deltafin-partial"; }

[[noreturn]] void FailOnOtherFile(const fs::path& path) {
  Fail(ErrorKind::kIo,
       "{} exists and differs from the store's; move it away, or give --to another folder",
       path.string());
}

// One original file, which is filled in any order and by any thread.
class Target {
 public:
  Target(fs::path path, uint64_t bytes)
      : path_(std::move(path)), is_new_(!fs::exists(path_)), file_(Open()), missing_bytes_(bytes) {
    if (!is_new_) return;
    if (!file_.TryToLock()) {
      Fail(ErrorKind::kIo, "another export is writing {}; wait for it to end", path_.string());
    }
    file_.Resize(bytes);
    if (bytes == 0) Finish();
  }

  void Put(uint64_t offset, std::span<const std::byte> bytes) {
    if (!is_new_) {
      if (!Holds(file_, offset, bytes)) FailOnOtherFile(path_);
      return;
    }
    file_.Write(offset, bytes);
    if (missing_bytes_.fetch_sub(bytes.size()) == bytes.size()) Finish();
  }

 private:
  io::File Open() const {
    if (!is_new_) return io::File::OpenToRead(path_);
    io::MakeFolder(path_.parent_path());
    return io::File::OpenToUpdate(PartialPath(path_));
  }

  void Finish() const {
    file_.Sync();
    file_.DropPageCache();
    fs::rename(file_.path(), path_);
    io::SyncFolder(path_.parent_path());
  }

  fs::path path_;
  bool is_new_;
  io::File file_;
  std::atomic<uint64_t> missing_bytes_;
};

[[noreturn]] void FailOnPart(const store::Store& store, const ModelFile& file,
                             std::string_view outcome) {
  if (file.is_damaged) {
    Fail(ErrorKind::kCorrupt, "the {} that the store {} holds is damaged{}; {}", file.name,
         store.folder.string(), outcome, store::SuggestReplacingShard(store.folder));
  }
  Fail(ErrorKind::kNotFound, "the store {} does not hold all of {}{}; {} to finish it",
       store.folder.string(), file.name, outcome,
       SuggestCommand(store.manifest.is_streamed ? "setup --full" : "setup", store.folder));
}

// The files that the store holds damaged or in part. The others are exported all the same, since
// after a stopped --move the store may have their only copy.
std::set<size_t> ListUnfinishedFiles(const store::Store& store, WorkerPool& workers) {
  if (const ExpertShare& share = store.manifest.share; !share.is_whole()) {
    Fail(ErrorKind::kNotFound, "the store {} holds only share {}; {} to make it whole",
         store.folder.string(), share.ToString(),
         SuggestCommand("setup --share 1/1", store.folder));
  }
  const store::StoredModel& model = store.manifest.models[store.main_model()];
  const std::vector<ModelFile>& files = model.files;
  std::vector<uint64_t> held(files.size());
  std::set<size_t> unverified;
  for (const store::Group& group : store.groups) {
    if (group.model != store.main_model()) continue;
    for (const store::Item& item : group.index.Items()) {
      if (!item.is_present()) continue;
      for (const io::Extent& extent : item.source) {
        held.at(extent.file) += extent.bytes;
        if (item.state != store::Item::State::kVerified) unverified.insert(extent.file);
      }
      store.RequireWithinReach(group, item.stripes);
    }
  }
  std::set<size_t> unfinished;
  for (size_t file = 0; file < files.size(); ++file) {
    if (held[file] == files[file].bytes && !files[file].is_damaged) continue;
    if (model.is_filled_by_item() && !model.is_unchecked()) FailOnPart(store, files[file], "");
    unfinished.insert(file);
  }
  const auto is_unverified = [&](size_t file) { return unverified.contains(file); };
  for (const Problem& problem :
       CheckStoredDigests(store, store.main_model(), is_unverified, workers).problems) {
    Fail(ErrorKind::kCorrupt, "{}; {}", problem.fault, problem.remedy);
  }
  return unfinished;
}

bool IsThere(const ModelFile& file, const fs::path& folder, WorkerPool& workers) {
  const auto go_on = [&](uint64_t /*bytes*/) { workers.stop().ThrowIfRequested(); };
  const fs::path path = folder / file.name;
  return fs::exists(path) && LooksLike(io::File::OpenToRead(path), file) &&
         (file.digest.empty() || HashFile(path, file.digest, Memo::kUse, go_on) == file.digest);
}

uint64_t CountAllocatedBytes(const fs::path& path) {
  return fs::exists(path) ? io::File::OpenToRead(path).AllocatedBytes() : 0;
}

void RequireRoom(const std::map<size_t, ModelFile>& files, const fs::path& folder) {
  uint64_t needed = 0;
  for (const auto& [number, file] : files) {
    const fs::path path = folder / file.name;
    if (!fs::exists(path)) {
      needed += file.bytes - std::min(file.bytes, CountAllocatedBytes(PartialPath(path)));
    } else if (!LooksLike(io::File::OpenToRead(path), file)) {
      FailOnOtherFile(path);
    }
  }
  const uint64_t room = store::QueryDriveSpace(folder, 0).room_bytes;
  if (needed <= room) return;
  Fail(ErrorKind::kIo, "{} needs {} free, and has {}; free some space, or give --to another folder",
       folder.string(), FormatBytes(needed), FormatBytes(room));
}

}  // namespace

size_t ExportModel(const store::Store& store, const fs::path& folder, WorkerPool& workers) {
  const store::StoredModel& model = store.manifest.models[store.main_model()];
  const std::vector<ModelFile>& files = model.files;
  const std::set<size_t> unfinished = ListUnfinishedFiles(store, workers);
  std::map<size_t, ModelFile> whole;
  for (size_t file = 0; file < files.size(); ++file) {
    if (!unfinished.contains(file)) whole.emplace(file, files[file]);
  }
  RequireRoom(whole, folder);
  io::MakeFolder(folder);
  std::map<size_t, Target> targets;
  uint64_t total_bytes = 0;
  for (const auto& [number, file] : whole) {
    targets.try_emplace(number, folder / file.name, file.bytes);
    total_bytes += file.bytes;
  }

  ByteProgress progress("Exporting", total_bytes);
  for (const store::Group& group : store.groups) {
    if (group.model != store.main_model()) continue;
    workers.ForEach(group.index.size(), [&](size_t number) {
      const store::Item item = group.index.At(number);
      if (!item.is_present()) return;
      const Bytes original = store::RestoreItem(item, store.ReadPayload(group, item));
      std::span<const std::byte> rest(original);
      for (const io::Extent& extent : item.source) {
        if (const auto target = targets.find(extent.file); target != targets.end()) {
          target->second.Put(extent.offset, rest.first(extent.bytes));
          progress.Add(extent.bytes);
        }
        rest = rest.subspan(extent.bytes);
      }
    });
    group.DropPageCache();
  }
  size_t left_out = 0;
  for (const size_t file : unfinished) {
    if (IsThere(files[file], folder, workers)) continue;
    if (files[file].is_shard || !model.is_unchecked())
      FailOnPart(store, files[file], ", so only the files that it holds whole were written");
    Notice(
        fmt::format("{} has not been fetched from the hub, so it is left out", files[file].name));
    ++left_out;
  }
  return files.size() - left_out;
}

}  // namespace deltafin::install
