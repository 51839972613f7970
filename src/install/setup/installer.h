#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "install/import/importer.h"
#include "install/setup/group_writer.h"
#include "install/setup/new_models.h"
#include "install/setup/setup_options.h"
#include "install/setup/shard_mover.h"
#include "install/setup/space_plan.h"
#include "install/source.h"
#include "install/source_digests.h"
#include "store/drives/guard.h"
#include "store/locks.h"
#include "store/store.h"

namespace deltafin::install {

// Makes a store, or finishes, re-places or recodes one: in each case it writes the groups that are
// not yet as the manifest has them, and then imports or downloads what they lack. It may be stopped
// at any point, and run again.
class Installer {
 public:
  // Plans, and throws if the plan cannot be carried out. It changes none of the data.
  explicit Installer(SetupOptions options);
  Installer(const Installer&) = delete;
  Installer& operator=(const Installer&) = delete;

  const store::Store& store() const { return store_; }
  // The bytes that each of the manifest's drives will hold. Valid before Run().
  const std::vector<uint64_t>& planned_bytes() const { return planned_bytes_; }
  // The checkpoint's bytes in the groups that are to be written.
  uint64_t pending_bytes() const { return pending_bytes_; }
  uint64_t released_bytes() const;
  bool is_importing() const { return importer_.has_value(); }
  // The drives whose data this setup begins to move away.
  const std::vector<store::StoreDrive>& leaving() const { return leaving_; }
  // What is to come from the hub, and the part of that which is on this machine already.
  uint64_t download_bytes() const { return download_bytes_; }
  uint64_t cached_bytes() const { return cached_bytes_; }
  std::string ReadConfigJson() const { return new_models_.ReadConfigJson(); }

  // Must not be called for a dry run.
  void Run();

 private:
  void SortSources();
  void AddMainModel();
  void Reopen();
  void ResumeImport();
  void RequireOutsideSources(const store::Manifest& before) const;
  void PrepareImport();
  void ChooseExpertForm(store::Manifest& next) const;
  void ChooseShare();
  void ChooseMode();
  LocalSupply DescribeSupply() const;
  void PlanSpaceOrStream(const store::Manifest& before);
  void CountDownload();
  void CountPendingItems();
  void PrepareSource();
  void MakeStoreFolder();
  void Begin();
  Bytes MakePayload(const store::Group& group, store::Item& item);
  void WriteGroups();
  store::Group WriteHashing(size_t number, const PayloadMaker& make_payload, WorkerPool& workers);
  void CompleteDigests();
  void RetireDrives();
  void DownloadModels();
  const store::StoredModel& main_model() const {
    return store_.manifest.models[store_.main_model()];
  }

  SetupOptions options_;
  std::optional<io::File> lock_;
  std::optional<store::IndexLock> index_lock_;  // Held until the download begins.
  std::optional<io::File> replacing_lock_;
  store::Store store_;
  bool is_new_;
  bool is_adopted_ = false;  // The store exists, but its folder has yet to be made again.
  std::map<std::string, store::FolderAnchor> anchors_;  // Keyed by the ids of the new drives.
  std::vector<store::StoreDrive> leaving_;
  NewModels new_models_{store_, options_};
  std::vector<std::unique_ptr<Source>> sources_;  // One per model.
  std::optional<SourceDigests> digests_;
  std::optional<ShardMover> mover_;
  std::vector<std::string> headers_;  // A new import's shards', from the hub.
  std::optional<Importer> importer_;
  std::vector<uint64_t> planned_bytes_;
  uint64_t pending_bytes_ = 0;
  uint64_t download_bytes_ = 0;
  uint64_t cached_bytes_ = 0;
};

}  // namespace deltafin::install
