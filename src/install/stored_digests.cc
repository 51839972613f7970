#include "install/stored_digests.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/random.h"
#include "format/checkpoint/file_digests.h"
#include "install/file_layout.h"
#include "install/source_digests.h"
#include "io/checksum/checksum.h"

namespace deltafin::install {
namespace {

bool SeemsInSource(const store::StoredModel& model, const ModelFile& file) {
  try {
    return LooksLike(io::File::OpenToRead(model.source / file.name), file);
  } catch (const Error&) {
    return false;
  }
}

// A store of version 0.1 has no digests of its own, but the hub's cache may still name them.
std::string ExpectedDigest(const store::StoredModel& model, const ModelFile& file) {
  if (!file.digest.empty() || !SeemsInSource(model, file)) return file.digest;
  return FindKnownDigest(model.source, file.name).value_or(KnownDigest()).digest;
}

std::string SuggestReplacing(const store::Store& store, const store::StoredModel& model,
                             const ModelFile& file) {
  if (model.hub) return SuggestCommand("setup", store.folder) + " to fetch it again";
  if (file.is_shard) return store::SuggestReplacingShard(store.folder);
  return "download that file again, and make a new store";
}

// Version 0.1 could be resumed from other weights. But the source may as well have changed since.
void CompareWithSource(const store::StoredModel& model, const DigestCheck& check,
                       WorkerPool& workers) {
  std::vector<std::string> names, digests;
  for (size_t number = 0; number < model.files.size(); ++number) {
    const ModelFile& file = model.files[number];
    if (file.is_shard && !check.digests[number].empty() && ExpectedDigest(model, file).empty() &&
        SeemsInSource(model, file)) {
      names.push_back(file.name);
      digests.push_back(check.digests[number]);
    }
  }
  if (names.empty()) return;
  const std::vector<std::string> found = HashFiles(model.source, names, Memo::kUse, workers);
  const size_t first = std::ranges::mismatch(digests, found).in1 - digests.begin();
  if (first == names.size()) return;
  Notice(fmt::format(
      "the store's {} differs from the one in its source, {}. Unless you have changed that since, "
      "the store mixes two checkpoints; make a new one",
      names[first], model.source.string()));
}

}  // namespace

DigestCheck CheckStoredDigests(const store::Store& store, size_t model,
                               const std::function<bool(size_t file)>& is_wanted,
                               WorkerPool& workers) {
  const store::StoredModel& stored = store.manifest.models[model];
  const FileLayout layout(store, model);
  std::vector<size_t> files;
  uint64_t bytes = 0;
  for (size_t file = 0; file < stored.files.size(); ++file) {
    // An unchecked import has no digests yet, or is about to be checked in its own way.
    if (stored.is_unchecked() || !is_wanted(file) || !layout.IsWhole(file)) continue;
    files.push_back(file);
    bytes += stored.files[file].bytes;
  }

  DigestCheck check = {.digests = std::vector<std::string>(stored.files.size())};
  std::mutex mutex;
  ByteProgress progress("Hashing the stored files", bytes);
  workers.ForEach(files.size(), [&](size_t number) {
    const ModelFile& file = stored.files[files[number]];
    const std::string expected = ExpectedDigest(stored, file);
    const std::string found =
        layout.Hash(files[number], expected, progress.AddUnless(workers.stop()));
    const std::scoped_lock lock(mutex);
    check.digests[files[number]] = expected.empty() ? found : expected;
    if (check.digests[files[number]] == found) return;
    check.wrong_files.insert(files[number]);
    check.problems.push_back({store.folder,
                              fmt::format("the {} that the store {} holds does not have its digest",
                                          file.name, store.folder.string()),
                              SuggestReplacing(store, stored, file)});
  });
  return check;
}

bool RecordDigests(store::Store& store, const DigestCheck& check, WorkerPool& workers) {
  store::StoredModel& model = store.manifest.models[store.main_model()];
  if (model.is_filled_by_item()) return false;
  CompareWithSource(model, check, workers);
  bool is_changed = false;
  for (size_t number = 0; number < model.files.size(); ++number) {
    ModelFile& file = model.files[number];
    const bool is_wrong = check.wrong_files.contains(number);
    if (check.digests[number].empty() || (is_wrong && !file.is_shard)) continue;
    is_changed |= file.digest.empty() || file.is_damaged != is_wrong;
    // The prefixes that wrong bytes made must not outlive them.
    if (is_wrong && !file.is_damaged)
      model.fingerprint = io::Checksum(MakeRandomId() + MakeRandomId());
    file.digest = check.digests[number];
    file.is_damaged = is_wrong;
  }
  if (model.has_digests() || store.manifest.share.is_whole()) return is_changed;

  Source source(model, store.folder);
  SourceDigests digests(store, source, false);
  try {
    digests.RequireSameSource(workers);
    digests.HashAllUnknown(workers);
    return digests.Record() || is_changed;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    Notice(fmt::format("the share does not get its digests, because {}", error.what()));
    return is_changed;
  }
}

}  // namespace deltafin::install
