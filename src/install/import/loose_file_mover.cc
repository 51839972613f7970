#include "install/import/loose_file_mover.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "base/fail.h"
#include "install/file_layout.h"
#include "install/import/import_check.h"
#include "store/drives/guard.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

// Deleting one name of a file changes its ctime.
auto IdentifyContents(const io::FileStamp& stamp) {
  return std::tuple(stamp.inode, stamp.bytes, stamp.written);
}

bool IsSymbolicLink(const LooseFiles::File& file) {
  std::error_code ignored;
  return fs::is_symlink(file.path, ignored);
}

// The copies that are this file under its own name, and not through a symbolic link.
size_t CountOwnNames(std::span<const LooseFiles::File> copies, const LooseFiles::File& file) {
  return std::ranges::count_if(copies, [&](const LooseFiles::File& copy) {
    return copy.same_as == file.same_as && !IsSymbolicLink(copy);
  });
}

void RequireMayDeleteIn(const std::string& folder) {
  if (access(folder.c_str(), W_OK | X_OK) == 0) return;
  const std::string reason = DescribeErrno(errno);
  Fail(ErrorKind::kIo, "--move cannot delete the files in {}: {}; allow that, or leave it out",
       folder, reason);
}

}  // namespace

LooseFileMover::LooseFileMover(const store::Store& store, const LooseFiles& files,
                               const std::function<bool(store::ItemAddress)>& will_hold)
    : files_(files) {
  std::set<decltype(IdentifyContents({}))> linked;
  std::map<const File*, uint64_t> freed;
  const auto add = [&](const File& file, std::span<const File> copies, store::ItemAddress address) {
    const size_t names = CountOwnNames(copies, file);
    // A link goes only with its target. Any other leads to a file that belongs to something else.
    if (names == 0) {
      kept_links_.insert(file.path);
      linked.insert(IdentifyContents(file.stamp));
    } else if (will_hold(address)) {
      Progress& progress = doomed_[&file];
      progress.holders.insert(address.group);
      progress.is_link = IsSymbolicLink(file);
      std::error_code ignored;
      if (!progress.is_link && fs::hard_link_count(file.path, ignored) == names)
        freed[&file] = file.stamp.bytes / names;
    }
  };
  for (size_t group = 0; group < store.manifest.models[store.main_model()].groups.size(); ++group) {
    for (size_t number = 0; number < store.groups[group].index.size(); ++number) {
      const store::Item item = store.groups[group].index.At(number);
      for (const File& file : files.CopiesOf(item))
        add(file, files.CopiesOf(item), {group, number});
      for (const auto& overlap : files.OverlapsOf(item))
        add(*overlap.file, {overlap.file, 1}, {group, number});
    }
  }
  std::erase_if(doomed_, [&](const auto& entry) {
    return linked.contains(IdentifyContents(entry.first->stamp));
  });
  std::map<std::pair<size_t, std::string>, uint64_t> sums;
  for (const auto& [file, progress] : doomed_)
    sums[{*progress.holders.rbegin(), file->path.substr(0, file->path.rfind('/'))}] += freed[file];
  for (const auto& [key, bytes] : sums) {
    RequireMayDeleteIn(key.second);
    releases_.push_back({0, key.first, key.second, bytes});
  }
}

// How many bytes of each of the item's files the drives give back: none, if it differs.
std::map<const LooseFiles::File*, uint64_t> LooseFileMover::Prove(const store::Store& store,
                                                                  size_t group,
                                                                  const store::Item& item) const {
  const std::span<const File> copies = files_.CopiesOf(item);
  const std::vector<LooseFiles::Overlap> overlaps = files_.OverlapsOf(item);
  std::map<const File*, uint64_t> proven;
  if (!item.is_present() || (copies.empty() && overlaps.empty())) return proven;
  const Bytes original = ReadOriginal(store, group, item);
  for (size_t copy = 0; copy < copies.size(); ++copy) {
    const File& file = copies[copy];
    const Bytes held = file.same_as == copy ? TryToRead(files_, item, copy) : Bytes();
    const bool is_equal = file.same_as == copy ? !FindEqual({&held, 1}, original).empty()
                                               : proven[&copies[file.same_as]] > 0;
    proven[&file] = is_equal ? file.stamp.bytes : 0;
  }
  for (const auto& [file, offset, start, bytes] : overlaps) {
    const bool is_equal =
        Holds(io::File::OpenToRead(file->path), offset, std::span(original).subspan(start, bytes));
    proven[file] += is_equal ? bytes : 0;
  }
  return proven;
}

void LooseFileMover::ReleaseAfter(store::LiveStore& store, size_t group, WorkerPool& workers) {
  const io::File pin = store.Pin(group);
  const std::vector<store::Item> items = store.Refresh(group)->Items();
  store.opened().groups[group].DropPageCache();
  std::mutex mutex;
  std::vector<const File*> due;
  workers.ForEach(items.size(), [&](size_t number) {
    const std::map<const File*, uint64_t> proven = Prove(store.opened(), group, items[number]);
    const std::scoped_lock lock(mutex);
    for (const auto& [file, bytes] : proven) {
      if (bytes == 0) differing_.insert(file->path);
      const auto doomed = doomed_.find(file);
      if (doomed == doomed_.end()) continue;
      doomed->second.proven_bytes += bytes;
      if (bytes > 0 && doomed->second.proven_bytes == file->stamp.bytes) due.push_back(file);
    }
  });

  // Links go first, so that a stop leaves none that leads nowhere.
  std::ranges::partition(due, [&](const File* file) { return doomed_.at(file).is_link; });
  std::set<size_t> holders;
  std::vector<fs::path> paths;
  for (const File* file : due) {
    if (IdentifyContents(io::FileStamp::Of(file->path)) != IdentifyContents(file->stamp)) {
      Fail(ErrorKind::kIo, "{} changed while it was imported; see that nothing writes to it",
           file->path);
    }
    holders.merge(doomed_.at(file).holders);
    paths.emplace_back(file->path);
  }
  std::vector<store::Group> current;
  std::vector<const store::Group*> pointers;
  current.reserve(holders.size());
  for (const size_t number : holders) {
    const store::Group& opened = store.opened().groups[number];
    pointers.push_back(
        &current.emplace_back(store::Group{opened.model, *store.Refresh(number), opened.files}));
    // Adding items does not wait for their records, since a download could fetch them again.
    io::File::OpenToUpdate(store::IndexPath(store.opened().folder, opened.name())).Sync();
  }
  store::DeleteCopied(store.opened(), pointers, paths);
}

void LooseFileMover::ReportKept() const {
  const auto report = [](const std::set<std::string>& paths, std::string_view reason) {
    if (paths.empty()) return;
    Notice(fmt::format("--move leaves {}{}, {}", *paths.begin(),
                       paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "",
                       reason));
  };
  report(kept_links_, "since it follows no link out of the folders that it was given");
  report(differing_, "whose bytes are not the store's");
}

}  // namespace deltafin::install
