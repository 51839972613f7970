#include "hub/local_copies.h"

#include <fmt/format.h>

#include "base/console.h"
#include "base/sizes.h"
#include "format/checkpoint/file_digests.h"

namespace deltafin::hub {
namespace {

namespace fs = std::filesystem;

fs::path FolderInCache(const fs::path& cache, std::string repository) {
  return cache / ("models--" + repository.replace(repository.find('/'), 1, "--"));
}

}  // namespace

LocalCopies::LocalCopies(const store::StoredModel& model, const std::optional<fs::path>& cache)
    : entries_(model.files.size()) {
  for (size_t file = 0; file < entries_.size(); ++file) {
    Entry& entry = entries_[file];
    entry.file = model.files[file];
    if (!model.source.empty()) entry.places.push_back(model.source / entry.file.name);
    if (!cache || !model.hub) continue;
    // A blob serves every revision that has the same file.
    const fs::path folder = FolderInCache(*cache, model.hub->repository);
    entry.places.push_back(folder / "blobs" / entry.file.digest);
    entry.places.push_back(folder / "snapshots" / model.hub->commit / entry.file.name);
  }
}

std::optional<fs::path> LocalCopies::Find(size_t file) const {
  const Entry& entry = entries_.at(file);
  if (entry.is_ignored) return std::nullopt;
  for (const fs::path& path : entry.places) {
    if (std::error_code error; fs::file_size(path, error) == entry.file.bytes) return path;
  }
  return std::nullopt;
}

std::optional<fs::path> LocalCopies::FindToUse(size_t file, const Cancellation* cancellation) {
  Entry& entry = entries_.at(file);
  const std::scoped_lock lock(entry.hashing);
  std::optional<fs::path> path = Find(file);
  if (!path || !hashes_before_use_) return path;
  const io::FileStamp stamp = io::FileStamp::OfSettled(*path);
  if (entry.passed == stamp) return path;
  if (entry.file.bytes >= kGiB && !RecallDigest(*path, stamp, entry.file.digest))
    Notice(fmt::format("hashing {} before its first use", path->string()));
  const std::string digest = HashFile(*path, entry.file.digest, Memo::kUse, [&](uint64_t) {
    if (cancellation != nullptr) cancellation->ThrowIfRequested();
  });
  if (digest != entry.file.digest) {
    Distrust(file);
    return std::nullopt;
  }
  entry.passed = stamp;
  return path;
}

bool LocalCopies::Ignore(size_t file) {
  const bool had_copy = Find(file).has_value();
  entries_[file].is_ignored = true;
  return had_copy;
}

void LocalCopies::Distrust(size_t file) {
  const std::optional<fs::path> copy = Find(file);
  if (copy) Notice(fmt::format("no longer using {}, which may be damaged", copy->string()));
  Ignore(file);
}

}  // namespace deltafin::hub
