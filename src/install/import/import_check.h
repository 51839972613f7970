#pragma once

// Neither name nor size tells one model's expert from another's, so nothing is imported until its
// shard has the hub's digest, or, where the shard will never be whole, it has passed a spot check.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/threads/worker_pool.h"
#include "hub/remote_model.h"
#include "install/file_layout.h"
#include "install/import/loose_files.h"
#include "install/source.h"

namespace deltafin::install {

// Like LooseFiles::Read, but gives nothing for a file that is there and damaged.
Bytes TryToRead(const LooseFiles& files, const store::Item& item, size_t copy);
// The copies that have exactly those bytes.
std::vector<size_t> FindEqual(std::span<const Bytes> copies, const Bytes& original);
// The copies that agree with the hub in a few kilobytes of the item.
std::vector<size_t> SpotCheck(const hub::RemoteModel& remote, const store::Item& item,
                              std::span<const Bytes> copies, const hub::RequestContext& context);
[[noreturn]] void FailOnNpz(const std::filesystem::path& file);

// What may be replaced with the hub's bytes. Anything else is refused.
enum class Replacing { kNothing, kDamage, kAnything };

// Checks the items that are offered to a store, and those that an unchecked import has put there.
// Without a hub, it compares the copies with one another, and with upstream's own hashes.
class ImportCheck {
 public:
  // The arguments must outlive it. `store` may be opened anew between calls.
  ImportCheck(const store::Store& store, const LooseFiles& files,
              const std::set<store::ItemAddress>& offered,
              const std::shared_ptr<hub::HubClient>& client, Replacing replacing);

  // Checks all that can be checked with what the store holds now, and changes nothing. Throws
  // kCorrupt for a mixture of models, after listing its wrong files in the cache folder.
  void Run(const WorkerOptions& workers, const WorkerOptions& connections);
  // Without digests, only a sample of the bytes shows that an import goes on from the same files.
  void RequireSameInstall(const WorkerOptions& options);
  // For files that have nothing to add: throws kCorrupt if they are not what the store holds.
  void RequireSameAsStored(const WorkerOptions& options) const;

  // The items that are wrong in every copy, or in the store.
  const std::set<store::ItemAddress>& rejected() const { return rejected_; }
  // The item's checksum, if it was a part of shards that had their digests.
  std::optional<uint64_t> FindProof(store::ItemAddress address) const;
  // An offered item's bytes, from the copy that passed. Throws if they have changed since.
  Bytes Read(store::ItemAddress address);

 private:
  // How closely the items of a shard are compared with the hub. Each wrong digest is a step down.
  enum class Depth { kSample, kSpot, kWhole, kGivenUp };
  enum class Prospect { kWholeNow, kWholeLater, kNeverWhole };
  struct Verdict {
    size_t copy = 0;
    std::optional<uint64_t> checksum;
    Depth depth = Depth::kSample;  // kSample until it has been compared.
  };
  using Comparisons = std::map<store::ItemAddress, Depth>;

  const store::StoredModel& model() const { return store_.manifest.models[store_.main_model()]; }
  bool IsSuspect(store::ItemAddress address, const store::Item& item) const;
  Prospect FindProspect(size_t file) const;
  void PlanShard(size_t file, Comparisons& needed, Comparisons& sampled,
                 std::vector<size_t>& whole);
  void Compare(const Comparisons& comparisons, double max_outage_s, WorkerPool& workers);
  void CompareWithHub(store::ItemAddress address, Depth depth, const hub::RequestContext& context);
  void CompareCopies(store::ItemAddress address);
  void ReadUpstreamHashes();
  void Decide(store::ItemAddress address, Depth depth, const std::vector<Bytes>& copies,
              const std::vector<size_t>& sound);
  bool HasCopyOfStored(const store::Item& item) const;
  bool is_mixed() const;
  void RefuseIfMixed(bool is_sample, WorkerPool& workers);
  bool SpotCheckTheRest(WorkerPool& workers);
  std::string SuggestMovingAside() const;
  std::string NameOf(store::ItemAddress address) const;
  Bytes ReadCopy(store::ItemAddress address, size_t copy);
  Verdict FindVerdict(store::ItemAddress address) const;
  bool Hash(size_t file, const std::function<void(uint64_t bytes)>& on_bytes);

  const store::Store& store_;
  const LooseFiles& files_;
  const std::set<store::ItemAddress>& offered_;
  Replacing replacing_;
  FileLayout layout_;
  std::unique_ptr<hub::RemoteModel> remote_;  // Null without the hub.
  std::optional<Source> checkpoint_;          // Stands in for the hub, if one was kept.
  Scale4Hashes upstream_hashes_;
  std::vector<Depth> depths_;  // By file.
  mutable std::mutex mutex_;   // Guards what follows, while workers run.
  std::set<size_t> passed_;    // The shards that had their digests.
  std::map<store::ItemAddress, Verdict> verdicts_;
  std::set<store::ItemAddress> rejected_;
  bool has_foreign_ = false;  // A rejected item differs throughout.
  std::set<std::string> bad_copies_;
};

}  // namespace deltafin::install
