#pragma once

// Changing a store's manifest and indexes, and their spares. A crash at any point leaves a store
// that opens. The caller holds LockStore.

#include <filesystem>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "store/store.h"

namespace deltafin::install {

// Keeps other writers out while the file is open. Throws if one is at work. Readers take no lock.
io::File LockStore(const std::filesystem::path& store);

// Throws if the drives hold a newer index than the store's folder does, as when that folder
// was restored from a backup. Sweeping would then delete the only data.
void RequireCurrent(const store::Store& store);

// One metadata file (a manifest, an index or a plain copy), and what it should hold.
struct Record {
  std::filesystem::path path;
  std::string bytes;
  // Set for a spare on a drive. They point into the store that the file was listed for.
  const store::Manifest* manifest = nullptr;
  const store::StoreDrive* drive = nullptr;

  bool IsSaved() const;
  // Writes the file atomically, if it differs. Its folder must exist.
  void Save() const;
};

// Both list the primary file first, and then its spares.
std::vector<Record> ListManifestRecords(const store::Store& store);
std::vector<Record> ListIndexRecords(const store::Store& store, const store::Group& group);
void Save(const std::vector<Record>& records);

// Deletes unfinished temporary files, and the superseded data files of groups that are in place.
void Sweep(const store::Store& store);
// Deletes what is left on a drive that no index names any more, if it is surely this store's.
void ClearDrive(const store::Store& store, const store::StoreDrive& drive);

}  // namespace deltafin::install
