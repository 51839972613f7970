#include "install/exporter.h"

#include <atomic>
#include <map>
#include <set>
#include <span>

#include "base/fail.h"
#include "format/file_digests.h"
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

[[noreturn]] void FailOnPart(const Store& store, const ModelFile& file, std::string_view outcome) {
  if (file.is_damaged) {
    Fail(ErrorKind::kCorrupt, "the {} that the store {} holds is damaged{}; {}", file.name,
         store.folder.string(), outcome, SuggestReplacingShard(store.folder));
  }
  Fail(ErrorKind::kNotFound, "the store {} does not hold all of {}{}; {} to finish it",
       store.folder.string(), file.name, outcome,
       SuggestCommand(store.manifest.is_streamed ? "setup --full" : "setup", store.folder));
}

// The files that the store holds damaged or in part. The others are exported all the same, since
// after a stopped --move the store may have their only copy.
std::set<size_t> ListUnfinishedFiles(const Store& store, Crew& crew) {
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
  std::set<size_t> unfinished;
  for (size_t file = 0; file < files.size(); ++file) {
    if (held[file] == files[file].bytes && !files[file].is_damaged) continue;
    if (store.manifest.models[store.main_model()].hub) FailOnPart(store, files[file], "");
    unfinished.insert(file);
  }
  const auto is_unverified = [&](size_t file) { return unverified.contains(file); };
  for (const Problem& problem :
       CheckStoredDigests(store, store.main_model(), is_unverified, crew).problems) {
    Fail(ErrorKind::kCorrupt, "{}; {}", problem.fault, problem.remedy);
  }
  return unfinished;
}

bool IsThere(const ModelFile& file, const fs::path& folder, Crew& crew) {
  const auto go_on = [&](uint64_t /*bytes*/) { crew.stop().ThrowIfRequested(); };
  const fs::path path = folder / file.name;
  return fs::exists(path) && LooksLike(File::OpenToRead(path), file) &&
         (file.digest.empty() || HashFile(path, file.digest, Memo::kUse, go_on) == file.digest);
}

uint64_t CountAllocatedBytes(const fs::path& path) {
  return fs::exists(path) ? File::OpenToRead(path).AllocatedBytes() : 0;
}

void RequireRoom(const std::map<size_t, ModelFile>& files, const fs::path& folder) {
  uint64_t needed = 0;
  for (const auto& [number, file] : files) {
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
  const std::set<size_t> unfinished = ListUnfinishedFiles(store, crew);
  std::map<size_t, ModelFile> whole;
  for (size_t file = 0; file < files.size(); ++file) {
    if (!unfinished.contains(file)) whole.emplace(file, files[file]);
  }
  RequireRoom(whole, folder);
  MakeFolder(folder);
  std::map<size_t, Target> targets;
  uint64_t total_bytes = 0;
  for (const auto& [number, file] : whole) {
    targets.try_emplace(number, folder / file.name, file.bytes);
    total_bytes += file.bytes;
  }

  Meter meter("Exporting", total_bytes);
  for (const Group& group : store.groups) {
    if (group.model != store.main_model()) continue;
    crew.ForEach(group.index.size(), [&](size_t number) {
      const Item item = group.index.At(number);
      if (!item.is_present()) return;
      const Bytes original = RestoreItem(item, store.ReadPayload(group, item));
      std::span<const std::byte> rest(original);
      for (const Extent& extent : item.source) {
        if (const auto target = targets.find(extent.file); target != targets.end()) {
          target->second.Put(extent.offset, rest.first(extent.bytes));
          meter.Add(extent.bytes);
        }
        rest = rest.subspan(extent.bytes);
      }
    });
    group.ForgetPages();
  }
  for (const size_t file : unfinished) {
    if (IsThere(files[file], folder, crew)) continue;
    FailOnPart(store, files[file], ", so only the files that it holds whole were written");
  }
}

}  // namespace deltafin
