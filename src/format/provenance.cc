#include "format/provenance.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/fail.h"
#include "base/quoting.h"
#include "base/sizes.h"
#include "format/file_digests.h"
#include "format/store/store.h"
#include "io/checksum.h"
#include "io/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostBytesHashedOnOpening = 256 * kMiB;
// With the shards, these are all the files that can change a logit.
constexpr auto kConfigNames = std::to_array({"config.json", "preprocessor_config.json"});

std::string ReadIfPresent(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) ? ReadWholeFile(path, SIZE_MAX) : "";
}

// `configs` is a folder that has them.
uint64_t MakeFingerprint(uint64_t weights, const fs::path& configs) {
  std::string text = std::to_string(weights);
  for (const char* name : kConfigNames) {
    text += fmt::format(" {}", Checksum(ReadIfPresent(configs / name)));
  }
  return Checksum(text);
}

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

uint64_t CombineDigests(std::vector<std::string> shard_digests) {
  std::ranges::sort(shard_digests);
  return Checksum(fmt::format("{}", fmt::join(shard_digests, " ")));
}

Provenance TraceCheckpoint(const fs::path& folder, std::span<const std::string> shard_names) {
  Provenance provenance = {.watch = FileWatch("so its answers could be wrong")};
  for (const char* name : kConfigNames) provenance.watch.Add(folder / name);
  std::vector<FileStamp> stamps;
  uint64_t bytes = 0;
  for (const std::string& name : shard_names) {
    bytes += stamps.emplace_back(provenance.watch.Add(folder / name)).bytes;
  }
  const bool is_small = bytes <= kMostBytesHashedOnOpening;

  std::vector<std::string> keys;  // For each shard its digest, or else what stands for that.
  uint64_t budget_bytes = kMostBytesHashedOnOpening;
  bool has_known_digests = true;
  bool is_hashed = true;
  bool has_lasting_key = true;
  for (size_t shard = 0; shard < shard_names.size(); ++shard) {
    const fs::path path = folder / shard_names[shard];
    const KnownDigest known = FindKnownDigest(folder, shard_names[shard]).value_or(KnownDigest());
    std::optional<std::string> key = RecallDigest(path, stamps[shard], known.digest);
    if (!key && (is_small || stamps[shard].bytes < kLeastRememberedBytes) &&
        stamps[shard].bytes <= budget_bytes) {
      key = HashFile(path, known.digest, Memo::kUse, [](uint64_t /*bytes*/) {});
      budget_bytes -= stamps[shard].bytes;
    }
    if (key) RequireKnownDigest(folder, shard_names[shard], *key);
    has_known_digests &= !known.digest.empty();
    is_hashed &= key.has_value();
    if (!key) key = DescribeVersion(path, stamps[shard]);
    has_lasting_key &= key.has_value();
    keys.push_back(key.value_or(MakeRandomId()));
  }
  provenance.fingerprint = MakeFingerprint(CombineDigests(std::move(keys)), folder);
  provenance.is_verified = has_known_digests && is_hashed;
  if (is_small || provenance.is_verified) return provenance;

  const std::string make_store =
      fmt::format("run `deltafin setup --from {}` to make a store", QuoteForShell(folder.string()));
  provenance.caution =
      !has_lasting_key
          ? fmt::format(
                "the checkpoint's bytes are unchecked, and its file system cannot tell "
                "whether they have changed, so saved prefixes are not reused; {}",
                make_store)
      : has_known_digests
          ? fmt::format(
                "the checkpoint's bytes are unchecked; {} to compare them with the hub's "
                "digests",
                SuggestCommand("doctor", folder))
          : fmt::format(
                "the checkpoint's bytes are unchecked, since no digest of them is known; "
                "{}, whose every read is checked",
                make_store);
  return provenance;
}

Provenance TraceStore(const Store& store, size_t model) {
  const StoredModel& stored = store.manifest.models[model];
  Provenance provenance = {.is_verified = !stored.hub || IsAllVerified(store, model)};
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
    provenance.watch = FileWatch("because bytes that came from the hub were found to be wrong");
    provenance.watch.Add(store.folder / kCorrectionName);
    const FileStamp stamp = FileStamp::Of(copies / "config.json");
    weights =
        Checksum(fmt::format("{} {} {} {} {}", weights, store.manifest.id, stamp.inode,
                             stamp.changed.count(), ReadIfPresent(store.folder / kCorrectionName)));
    provenance.caution =
        store.manifest.share.is_whole()
            ? fmt::format(
                  "this run uses unverified bytes, since the hub has digests only of whole "
                  "shards; {} to verify them",
                  SuggestCommand("setup --full", store.folder))
            : "this run uses unverified bytes, since the hub has digests only of whole shards, and "
              "a share holds parts of them";
  }
  provenance.fingerprint = MakeFingerprint(weights, copies);
  return provenance;
}

// Several processes may call it at once, so it is written in place.
void RecordCorrection(const fs::path& store) {
  const std::string token = MakeRandomId() + MakeRandomId();
  const File file = File::OpenToUpdate(store / kCorrectionName);
  file.Write(0, std::as_bytes(std::span(token)));
  file.Sync();
  SyncFolder(store);
}

}  // namespace deltafin
