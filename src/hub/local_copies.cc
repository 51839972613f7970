#include "hub/local_copies.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/console.h"
#include "base/sizes.h"
#include "hub/digest.h"
#include "io/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

fs::path FolderInCache(const fs::path& cache, std::string repository) {
  return cache / ("models--" + repository.replace(repository.find('/'), 1, "--"));
}

bool HasDigest(const fs::path& path, const ModelFile& expected, const Cancellation* cancellation) {
  const File file = File::OpenToRead(path);
  FileDigest digest(expected);
  Bytes buffer(kMiB);
  for (uint64_t offset = 0; offset < expected.bytes; offset += buffer.size()) {
    if (cancellation != nullptr) cancellation->ThrowIfRequested();
    buffer.resize(std::min<uint64_t>(buffer.size(), expected.bytes - offset));
    file.Read(offset, buffer);
    digest.Add(buffer);
  }
  file.ForgetPages();
  return digest.Matches();
}

}  // namespace

LocalCopies::LocalCopies(const StoredModel& model, const std::optional<fs::path>& cache)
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
  if (entry.is_passed_over) return std::nullopt;
  for (const fs::path& path : entry.places) {
    if (std::error_code error; fs::file_size(path, error) == entry.file.bytes) return path;
  }
  return std::nullopt;
}

std::optional<fs::path> LocalCopies::FindToUse(size_t file, const Cancellation* cancellation) {
  Entry& entry = entries_.at(file);
  const std::scoped_lock lock(entry.hashing);
  std::optional<fs::path> path = Find(file);
  if (!path || !memos_) return path;
  const auto changed = static_cast<int64_t>(fs::last_write_time(*path).time_since_epoch().count());
  const fs::path memo = *memos_ / fmt::format("{}.{}", entry.file.digest, changed);
  if (fs::exists(memo)) return path;
  if (entry.file.bytes >= kGiB)
    Notice(fmt::format("hashing {} before its first use", path->string()));
  if (!HasDigest(*path, entry.file, cancellation)) {
    Distrust(file);
    return std::nullopt;
  }
  MakeFolder(*memos_);
  File::Create(memo);
  return path;
}

bool LocalCopies::PassOver(size_t file) {
  const bool had_copy = Find(file).has_value();
  entries_[file].is_passed_over = true;
  return had_copy;
}

void LocalCopies::Distrust(size_t file) {
  const std::optional<fs::path> copy = Find(file);
  if (copy) Notice(fmt::format("no longer using {}, which may be damaged", copy->string()));
  PassOver(file);
}

}  // namespace deltafin
