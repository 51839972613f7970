#include "format/provenance.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/random.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "format/checkpoint/file_digests.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostBytesHashedOnOpening = 256 * kMiB;
// With the shards, these are all the files that can change a logit.
constexpr auto kConfigNames = std::to_array({"config.json", "preprocessor_config.json"});

}  // namespace

std::string ReadIfPresent(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) ? io::ReadWholeFile(path, SIZE_MAX) : "";
}

uint64_t MakeFingerprint(uint64_t weights, const fs::path& configs) {
  std::string text = std::to_string(weights);
  for (const char* name : kConfigNames) {
    text += fmt::format(" {}", io::Checksum(ReadIfPresent(configs / name)));
  }
  return io::Checksum(text);
}

uint64_t CombineDigests(std::vector<std::string> shard_digests) {
  std::ranges::sort(shard_digests);
  return io::Checksum(fmt::format("{}", fmt::join(shard_digests, " ")));
}

Provenance ReadCheckpointProvenance(const fs::path& folder,
                                    std::span<const std::string> shard_names) {
  Provenance provenance = {.watch = io::FileWatch("so its answers could be wrong")};
  for (const char* name : kConfigNames) provenance.watch.Add(folder / name);
  std::vector<io::FileStamp> stamps;
  uint64_t bytes = 0;
  for (const std::string& name : shard_names) {
    bytes += stamps.emplace_back(provenance.watch.Add(folder / name)).bytes;
  }
  const bool is_small = bytes <= kMostBytesHashedOnOpening;

  std::vector<std::string> keys;  // Each shard's digest, or else a stand-in for it.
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
    if (!key) key = io::DescribeVersion(path, stamps[shard]);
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

}  // namespace deltafin
