#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "install/import/import_check.h"
#include "install/import/loose_file_mover.h"
#include "install/import/loose_files.h"

namespace deltafin::install {

struct ImportOptions {
  bool is_new = false;         // The store has yet to be begun.
  bool only_checks = false;    // Nothing more is taken from the files.
  bool names_folders = false;  // They come from --from, and not from the store.
  bool move = false;
  Replacing replacing = Replacing::kDamage;
  WorkerOptions workers;
  WorkerOptions connections;
};

// Fills a store from another engine's files, as a download fills it from the hub, and checks what
// an earlier import left unchecked. It may be stopped at any point, and run again.
class Importer {
 public:
  // Lists the files and chooses the items to take, within the store's share and cap. It changes
  // nothing, and throws if the import cannot be finished. `store` must outlive it. `headers` are
  // the shards', if they are at hand.
  Importer(store::Store& store, const ModelConfig& config, std::vector<std::string> headers,
           std::shared_ptr<hub::HubClient> client, const ImportOptions& options);

  // Whether the item is absent, and is to come from the files.
  bool Offers(store::ItemAddress address) const {
    return offered_.contains(address) && !check_.rejected().contains(address);
  }
  uint64_t offered_bytes() const { return offered_bytes_; }
  bool has_every_expert() const { return lacking_experts_ == 0; }
  std::span<const ShardRelease> releases() const;

  // Refuses a mixture before a new store is begun, as far as that is possible without a download.
  void CheckAhead();
  // Call once the store's groups are written, with LockStore but not the index lock. It downloads
  // what the shards need to be hashed, and leaves the store opened anew.
  void Run();

 private:
  store::StoredModel& model() const { return store_.manifest.models[store_.main_model()]; }
  void RequireFitFiles() const;
  void ChooseItems();
  void FetchSmallFiles();
  void Check();
  void ConcludeCheck();
  void Fill(store::LiveStore& live, size_t group, WorkerPool& workers, ByteProgress& progress);
  void MarkVerified(store::LiveStore& live, size_t group) const;

  store::Store& store_;
  std::shared_ptr<hub::HubClient> client_;
  ImportOptions options_;
  LooseFiles files_;
  std::set<store::ItemAddress> offered_;
  uint64_t offered_bytes_ = 0;
  size_t lacking_experts_ = 0;
  ImportCheck check_;
  std::optional<LooseFileMover> mover_;
};

// Compares an unchecked import with the hub, if that answers, and fetches the small files that it
// lacks. Throws kCorrupt if it is wrong, unless `repair` has the wrong items downloaded. The caller
// holds LockStore.
void CheckStoredImport(store::Store& store, bool repair, const WorkerOptions& workers);

}  // namespace deltafin::install
