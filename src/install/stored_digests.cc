#include "install/stored_digests.h"

#include <fmt/format.h>

#include <mutex>

#include "format/file_digests.h"
#include "install/file_layout.h"
#include "install/source_digests.h"

namespace deltafin {
namespace {

// A store of version 0.1 has no digests of its own, but the hub's cache may still name them.
std::string ExpectedDigest(const StoredModel& model, const ModelFile& file) {
  if (!file.digest.empty()) return file.digest;
  try {
    if (!LooksLike(File::OpenToRead(model.source / file.name), file)) return "";
  } catch (const Error&) {
    return "";
  }
  return FindKnownDigest(model.source, file.name).value_or(KnownDigest()).digest;
}

}  // namespace

DigestCheck CheckStoredDigests(const Store& store, size_t model,
                               const std::function<bool(size_t file)>& is_wanted, Crew& crew) {
  const StoredModel& stored = store.manifest.models[model];
  const FileLayout layout(store, model);
  std::vector<size_t> files;
  uint64_t bytes = 0;
  for (size_t file = 0; file < stored.files.size(); ++file) {
    if (!is_wanted(file) || !layout.IsWhole(file)) continue;
    files.push_back(file);
    bytes += stored.files[file].bytes;
  }

  DigestCheck check = {.digests = std::vector<std::string>(stored.files.size())};
  std::mutex mutex;
  Meter meter("Hashing the stored files", bytes);
  crew.ForEach(files.size(), [&](size_t number) {
    const ModelFile& file = stored.files[files[number]];
    const std::string expected = ExpectedDigest(stored, file);
    const std::string found = layout.Hash(files[number], expected, [&](uint64_t hashed) {
      crew.stop().ThrowIfRequested();
      meter.Add(hashed);
    });
    const std::scoped_lock lock(mutex);
    if (expected.empty() || found == expected) {
      check.digests[files[number]] = found;
      return;
    }
    check.problems.push_back(
        {store.folder,
         fmt::format("the {} that the store {} holds does not have its digest", file.name,
                     store.folder.string()),
         stored.hub ? SuggestCommand("setup", store.folder) + " to fetch it again"
                    : "the checkpoint was damaged, so download that file again and make a new "
                      "store"});
  });
  return check;
}

bool AddDigests(Store& store, const DigestCheck& check, Crew& crew) {
  StoredModel& model = store.manifest.models[store.main_model()];
  bool is_news = false;
  for (size_t file = 0; file < model.files.size(); ++file) {
    if (!model.files[file].digest.empty() || check.digests[file].empty()) continue;
    model.files[file].digest = check.digests[file];
    is_news = true;
  }
  if (model.has_digests() || store.manifest.share.is_whole()) return is_news;

  Source source(model);
  SourceDigests digests(store, source, false);
  try {
    digests.RequireSameSource(crew);
    digests.HashAllUnknown(crew);
    return digests.Record() || is_news;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    Notice(fmt::format("the share does not get its digests, because {}", error.what()));
    return is_news;
  }
}

}  // namespace deltafin
