#pragma once

// Changing a store's manifest and indexes, and their spares. A crash at any point leaves a store
// that opens. The caller holds the lock.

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

// A file, and what it should hold.
struct Record {
  std::filesystem::path path;
  std::string bytes;
  // Of a spare on a drive. They point into the store that it was listed for.
  const store::Manifest* manifest = nullptr;
  const store::StoreDrive* drive = nullptr;

  bool IsSaved() const;
  // Writes only if it differs. Its folder must exist.
  void Save() const;
};

// Each lists the record that counts, and then its spares.
std::vector<Record> ListManifestRecords(const store::Store& store);
std::vector<Record> ListIndexRecords(const store::Store& store, const store::Group& group);
void Save(const std::vector<Record>& records);

// Deletes the data files that a group in place has replaced, and files that were not written to
// their end.
void Sweep(const store::Store& store);
// Deletes what is left on a drive that no index names any more, if it is surely this store's.
void ClearDrive(const store::Store& store, const store::StoreDrive& drive);

}  // namespace deltafin::install
