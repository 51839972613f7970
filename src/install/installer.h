#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "format/store/store.h"
#include "install/crew.h"
#include "install/shard_mover.h"
#include "install/source.h"
#include "io/drive_choice.h"

namespace deltafin {

struct SetupOptions {
  std::filesystem::path store;
  std::optional<std::filesystem::path> from;
  std::vector<DriveChoice> drives;
  std::optional<double> copies;
  bool move = false;
  bool dry_run = false;
  CrewOptions crew;
};

// Makes a store, finishes one, or re-places one: in each case it writes the groups that are not yet
// as the manifest has them. It may be stopped at any point, and run again.
class Installer {
 public:
  // Plans, and throws if the plan cannot be carried out. It changes none of the data.
  explicit Installer(SetupOptions options);
  Installer(const Installer&) = delete;
  Installer& operator=(const Installer&) = delete;

  const Store& store() const { return store_; }
  // For each of the manifest's drives, before Run().
  const std::vector<uint64_t>& planned_bytes() const { return planned_bytes_; }
  // Of the checkpoint, in the groups that are to be written.
  uint64_t pending_bytes() const { return pending_bytes_; }
  uint64_t released_bytes() const;

  // Not for a dry run.
  void Run();

 private:
  void Describe(const std::filesystem::path& checkpoint);
  void Reopen();
  void CountPendingItems();
  void Begin();
  Bytes MakePayload(const Group& group, Item& item);
  void RetireDrives();

  SetupOptions options_;
  std::optional<File> lock_;
  Store store_;
  bool is_new_;
  std::vector<std::unique_ptr<Source>> sources_;  // For each model.
  std::optional<ShardMover> mover_;
  std::vector<uint64_t> planned_bytes_;
  uint64_t pending_bytes_ = 0;
};

}  // namespace deltafin
