#include "store/store_provenance.h"

#include "base/fail.h"
#include "base/random.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;

bool IsAllVerified(const Store& store, size_t model) {
  for (const Group& group : store.groups) {
    for (size_t number = 0; group.model == model && number < group.index.size(); ++number) {
      const Item item = group.index.At(number);
      if (item.state != Item::State::kVerified && store.IsInShare(group, item)) return false;
    }
  }
  return true;
}

}  // namespace

Provenance ReadStoreProvenance(const Store& store, size_t model) {
  const StoredModel& stored = store.manifest.models[model];
  Provenance provenance = {.is_verified = !stored.is_unchecked() &&
                                          (!stored.hub || IsAllVerified(store, model))};
  RequireNotWrongImport(store, stored);
  for (const ModelFile& file : stored.files) {
    if (!file.is_damaged) continue;
    Fail(ErrorKind::kCorrupt, "the {} that the store {} holds does not have its digest; {}",
         file.name, store.folder.string(), SuggestReplacingShard(store.folder));
  }
  if (stored.fingerprint) {
    provenance.fingerprint = *stored.fingerprint;
    provenance.is_verified = stored.has_digests();
    return provenance;
  }
  const fs::path copies = store.folder / stored.name;
  uint64_t weights = CombineDigests(stored.ShardDigests());
  if (!provenance.is_verified) {
    // The digests say only what the bytes should be. A copy of the store may fetch other bytes,
    // and is told apart by the stamp of a file that is written once.
    provenance.watch = io::FileWatch("because bytes that came from the hub were found to be wrong");
    provenance.watch.Add(store.folder / kCorrectionName);
    const io::FileStamp stamp = io::FileStamp::Of(copies / "config.json");
    weights = io::Checksum(fmt::format("{} {} {} {} {}", weights, store.manifest.id, stamp.inode,
                                       stamp.changed.count(),
                                       ReadIfPresent(store.folder / kCorrectionName)));
    provenance.caution =
        store.manifest.share.is_whole()
            ? fmt::format(
                  "this run uses unverified bytes, since the hub has digests only of whole "
                  "shards; {} to verify them",
                  SuggestCommand("setup --full", store.folder))
            : "this run uses unverified bytes, since the hub has digests only of whole shards, and "
              "a share holds parts of them";
    if (stored.is_unchecked()) {
      provenance.caution = fmt::format(
          "this run uses an unchecked import, which may be damaged or mix two models; {} with the "
          "network, to compare it with the hub's digests",
          SuggestCommand("setup", store.folder));
    }
  }
  provenance.fingerprint = MakeFingerprint(weights, copies);
  return provenance;
}

void RequireNotWrongImport(const Store& store, const StoredModel& model) {
  if (!model.imported || !model.imported->is_wrong) return;
  Fail(ErrorKind::kCorrupt,
       "the import in {} is damaged or a mixture of two models: it differs from {}; {}",
       store.folder.string(), model.imported->repository, SuggestMendingImport(store.folder));
}

std::string SuggestMendingImport(const fs::path& store) {
  return fmt::format(
      "{} with the network, to download what is wrong.\nThat discards the imported bytes that "
      "differ, which after --move may be your only copy. To save them first, {}",
      SuggestRepair(store), SuggestCommand("export --to FOLDER", store));
}

// Several processes may call this at once, so the file is written in place.
void RecordCorrection(const fs::path& store) {
  const std::string token = MakeRandomId() + MakeRandomId();
  const io::File file = io::File::OpenToUpdate(store / kCorrectionName);
  file.Write(0, std::as_bytes(std::span(token)));
  file.Sync();
  io::SyncFolder(store);
}

}  // namespace deltafin::store
