#include "install/source_digests.h"

#include <algorithm>

#include "base/fail.h"
#include "io/checksum/checksum.h"

namespace deltafin::install {

SourceDigests::SourceDigests(store::Store& store, Source& source, bool is_named)
    : store_(store), source_(source), is_named_(is_named), layout_(store, store.main_model()) {
  // The first group has a part of every file, if only its header.
  for (size_t file = 0; file < files().size(); ++file) {
    const std::vector<store::ItemAddress>& items = layout_.ItemsOf(file);
    const auto weights = std::ranges::find_if(items, &store::ItemAddress::group);
    due_groups_.push_back(weights == items.end() ? 0 : weights->group);
  }
}

const std::vector<ModelFile>& SourceDigests::files() const {
  return store_.manifest.models[store_.main_model()].files;
}

bool SourceDigests::IsInSource(size_t file) const {
  std::error_code error;
  return std::filesystem::exists(source_.PathOf(file), error);
}

void SourceDigests::RequireSameSource(WorkerPool& workers) {
  std::vector<size_t> compared;
  uint64_t bytes = 0;
  for (size_t file = 0; file < files().size(); ++file) {
    if (!IsInSource(file) || !(files()[file].is_shard || files()[file].copy_checksum)) continue;
    compared.push_back(file);
    if (store_.groups[due_groups_[file]].is_stored()) bytes += files()[file].bytes;
    if (!LooksLike(io::File::OpenToRead(source_.PathOf(file)), files()[file])) FailOnOther(file);
  }
  ByteProgress progress("Comparing the checkpoint with the store", bytes);
  workers.ForEach(compared.size(), [&](size_t number) {
    const size_t file = compared[number];
    const bool is_stored = store_.groups[due_groups_[file]].is_stored();
    if (is_stored && !files()[file].digest.empty()) {
      return Hash(file, Memo::kUse, progress.AddUnless(workers.stop()));
    }
    if (!AgreesWithItems(file, workers.stop())) FailOnOther(file);
    if (is_stored) progress.Add(files()[file].bytes);
  });
}

bool SourceDigests::AgreesWithItems(size_t file, const Cancellation& stop) {
  return std::ranges::all_of(layout_.ItemsOf(file), [&](store::ItemAddress address) {
    stop.ThrowIfRequested();
    const store::Item item = layout_.At(address);
    const auto is_in_source = [&](const io::Extent& extent) { return IsInSource(extent.file); };
    return !item.is_present() || !std::ranges::all_of(item.source, is_in_source) ||
           io::Checksum(source_.Read(item)) == item.checksum;
  });
}

void SourceDigests::HashAllUnknown(WorkerPool& workers) {
  std::vector<size_t> unknown;
  uint64_t bytes = 0;
  for (size_t file = 0; file < files().size(); ++file) {
    if (!files()[file].digest.empty() || !files()[file].is_shard || !IsInSource(file)) continue;
    unknown.push_back(file);
    bytes += files()[file].bytes;
  }
  ByteProgress progress("Hashing the checkpoint", bytes);
  workers.ForEach(unknown.size(), [&](size_t number) {
    Hash(unknown[number], Memo::kRenew, progress.AddUnless(workers.stop()));
  });
}

void SourceDigests::HashDueWith(size_t group, const Cancellation& stop) {
  for (size_t file = 0; file < files().size(); ++file) {
    // A share may need nothing of a shard that is gone.
    if (due_groups_[file] != group || found_.contains(file) || !IsInSource(file)) continue;
    Hash(file, Memo::kRenew, [&](uint64_t /*bytes*/) { stop.ThrowIfRequested(); });
  }
}

void SourceDigests::Hash(size_t file, Memo memo,
                         const std::function<void(uint64_t bytes)>& on_bytes) {
  const ModelFile& expected = files()[file];
  const std::filesystem::path& folder = store_.manifest.models[store_.main_model()].source;
  const std::string known = FindKnownDigest(folder, expected.name).value_or(KnownDigest()).digest;
  source_.Open(file);  // So that a later change is noticed.
  const std::string& like = expected.digest.empty() ? known : expected.digest;
  std::string digest = HashFile(source_.PathOf(file), like, memo, on_bytes);
  if (known.size() == digest.size()) RequireKnownDigest(folder, expected.name, digest);
  if (!expected.digest.empty() && digest != expected.digest) FailOnOther(file);
  const std::scoped_lock lock(mutex_);
  found_[file] = std::move(digest);
}

bool SourceDigests::Record() {
  source_.RequireUnchanged();
  bool is_changed = false;
  for (const auto& [file, digest] : found_) {
    std::string& recorded = store_.manifest.models[store_.main_model()].files[file].digest;
    is_changed |= recorded.empty();
    recorded = digest;
  }
  return is_changed;
}

void SourceDigests::FailOnOther(size_t file) const {
  if (is_named_) {
    FailOnOtherModel(files()[file], store_.manifest.models[store_.main_model()].source);
  }
  Fail(ErrorKind::kCorrupt,
       "the source {} has changed since the store was begun, and is kept; give --from a folder "
       "that has the original",
       source_.PathOf(file).string());
}

}  // namespace deltafin::install
