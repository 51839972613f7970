#include "install/exporter.h"

#include <atomic>
#include <deque>
#include <set>
#include <span>

#include "base/fail.h"
#include "format/placement.h"
#include "install/source.h"
#include "install/stored_digests.h"

namespace deltafin {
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
  File Open() const {
    if (!is_new_) return File::OpenToRead(path_);
    MakeFolder(path_.parent_path());
    return File::OpenToUpdate(PartialPath(path_));
  }

  void Finish() const {
    file_.Sync();
    file_.ForgetPages();
    fs::rename(file_.path(), path_);
    SyncFolder(path_.parent_path());
  }

  fs::path path_;
  bool is_new_;
  File file_;
  std::atomic<uint64_t> missing_bytes_;
};

void RequireWhole(const Store& store, Crew& crew) {
  if (const ExpertShare& share = store.manifest.share; !share.is_whole()) {
    Fail(ErrorKind::kNotFound, "the store {} holds only share {}; {} to make it whole",
         store.folder.string(), share.ToString(),
         SuggestCommand("setup --share 1/1", store.folder));
  }
  const std::vector<ModelFile>& files = store.manifest.models[store.main_model()].files;
  std::vector<uint64_t> held(files.size());
  std::set<size_t> unverified;
  for (const Group& group : store.groups) {
    if (group.model != store.main_model()) continue;
    for (const Item& item : group.index.Items()) {
      if (!item.is_present()) continue;
      for (const Extent& extent : item.source) {
        held.at(extent.file) += extent.bytes;
        if (item.state != Item::State::kVerified) unverified.insert(extent.file);
      }
      store.RequireWithinReach(group, item);
    }
  }
  for (size_t file = 0; file < files.size(); ++file) {
    if (held[file] == files[file].bytes) continue;
    Fail(ErrorKind::kNotFound, "the store {} does not hold all of {}; {} to finish it",
         store.folder.string(), files[file].name,
         SuggestCommand(store.manifest.is_streamed ? "setup --full" : "setup", store.folder));
  }
  const auto is_unverified = [&](size_t file) { return unverified.contains(file); };
  for (const Problem& problem :
       CheckStoredDigests(store, store.main_model(), is_unverified, crew).problems) {
    Fail(ErrorKind::kCorrupt, "{}; {}", problem.fault, problem.remedy);
  }
}

uint64_t CountAllocatedBytes(const fs::path& path) {
  return fs::exists(path) ? File::OpenToRead(path).AllocatedBytes() : 0;
}

void RequireRoom(const std::vector<ModelFile>& files, const fs::path& folder) {
  uint64_t needed = 0;
  for (const ModelFile& file : files) {
    const fs::path path = folder / file.name;
    if (!fs::exists(path)) {
      needed += file.bytes - std::min(file.bytes, CountAllocatedBytes(PartialPath(path)));
    } else if (!LooksLike(File::OpenToRead(path), file)) {
      FailOnOtherFile(path);
    }
  }
  const uint64_t room = OfferOf(folder, 0).room_bytes;
  if (needed <= room) return;
  Fail(ErrorKind::kIo, "{} needs {} free, and has {}; free some space, or give --to another folder",
       folder.string(), FormatBytes(needed), FormatBytes(room));
}

}  // namespace

void ExportModel(const Store& store, const fs::path& folder, Crew& crew) {
  const std::vector<ModelFile>& files = store.manifest.models[store.main_model()].files;
  RequireWhole(store, crew);
  RequireRoom(files, folder);
  MakeFolder(folder);
  std::deque<Target> targets;
  uint64_t total_bytes = 0;
  for (const ModelFile& file : files) {
    targets.emplace_back(folder / file.name, file.bytes);
    total_bytes += file.bytes;
  }

  Meter meter("Exporting", total_bytes);
  for (const Group& group : store.groups) {
    if (group.model != store.main_model()) continue;
    crew.ForEach(group.index.size(), [&](size_t number) {
      const Item item = group.index.At(number);
      const Bytes original = RestoreItem(item, store.ReadPayload(group, item));
      std::span<const std::byte> rest(original);
      for (const Extent& extent : item.source) {
        targets[extent.file].Put(extent.offset, rest.first(extent.bytes));
        rest = rest.subspan(extent.bytes);
      }
      meter.Add(original.size());
    });
    group.ForgetPages();
  }
}

}  // namespace deltafin
