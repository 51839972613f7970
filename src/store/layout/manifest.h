#pragma once

// store.json: a store's drives and models.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint/digest.h"
#include "format/expert_share.h"
#include "tensor/matrix.h"

namespace deltafin::store {

inline constexpr int kStoreVersion = 2;
inline constexpr std::string_view kManifestName = "store.json";
// The manifest's backup copy, which lies in the store's folder and on each drive.
inline constexpr std::string_view kSpareManifestName = "store.json.copy";
inline constexpr std::string_view kLockName = "store.lock";
inline constexpr std::string_view kCorrectionName = "corrected";
inline constexpr std::string_view kMainModel = "main";
inline constexpr std::string_view kDsparkModel = "dspark";
inline constexpr std::string_view kSmallQwenModel = "qwen-small";
inline constexpr std::string_view kLargeQwenModel = "qwen-large";

// Whose data a drive holds. Copies of a store or of a drive carry the same ids as the original.
enum class Ownership {
  kOwn,
  kUnproven,   // The store's folder may be a copy of one that is out of sight. Nothing is deleted.
  kBorrowed,   // The store's folder is a copy, and the drive is the original's.
  kDuplicate,  // The drive was found by searching, and may be a backup of the one that is missing.
};

struct StoreDrive {
  std::string id;
  std::filesystem::path folder;  // Where the drive was last seen.
  std::optional<double> gb_s;    // The read rate. A lone drive needs none.
  double share = 0;              // The drive's fraction of the bytes stored only once.
  bool is_retiring = false;      // The drive's data is being moved to the others.
  // The data folder's inode, and the drive's mount point. Version 0.1 recorded neither.
  uint64_t inode = 0;
  std::filesystem::path mount;

  // FindDrives sets the fields below. Of them, only a retiring drive's kBorrowed is stored.
  bool is_missing = false;
  uint64_t found_inode = 0;
  Ownership ownership = Ownership::kOwn;
  std::filesystem::path original;   // The store that the drive is borrowed from.
  std::filesystem::path last_seen;  // The recorded path, if it was found at another.

  bool is_writable() const {
    return !is_missing && (ownership == Ownership::kOwn || ownership == Ownership::kUnproven);
  }
  // Whether backups of the metadata go here. A retiring drive may be failing, so it gets none.
  bool keeps_spares() const { return is_writable() && !is_retiring; }
};

// The store's folder that last claimed a drive.
struct StoreHome {
  std::filesystem::path folder;
  uint64_t mark = 0;  // Identifies the folder. A rename keeps it; a copy has another.
};

struct HubOrigin {
  std::string repository;
  std::string revision;  // As it was asked for: a branch, a tag or a commit.
  std::string commit;
};

// Another engine's install, from which the main model's items are taken one by one.
struct ImportOrigin {
  std::vector<std::filesystem::path> folders;  // Upstream's root, if any, and those of experts.
  // Whether items were stored without the hub, and have yet to be compared with its digests.
  bool is_unchecked = false;
  std::string repository;  // While it is unchecked: what it is to be checked against.
  std::string revision;    // Empty for the usual one.
  bool is_wrong = false;   // That check has failed, so the store does not run.
};

// Whether the text is safe in a URL or a path: OWNER/NAME, and 40 lower-case hexadecimal digits.
bool IsRepositoryName(std::string_view text);
bool IsCommit(std::string_view text);
// Whether the text may name a model, a group or a drive.
bool IsPlainName(std::string_view text);

// The main model, or a companion: another model, such as a drafter, that is stored beside it.
struct StoredModel {
  std::string name;
  std::filesystem::path source;
  uint64_t identity = 0;
  Encoding expert_encoding = Encoding::kMxfp4;
  std::vector<std::string> groups;
  std::vector<ModelFile> files;
  std::optional<HubOrigin> hub;  // If set, `source` is empty or a folder with some of the files.
  // Overrides Provenance::fingerprint. Set if version 0.1 made the model from a checkpoint, or if
  // it has held a damaged shard.
  std::optional<uint64_t> fingerprint;
  std::optional<ImportOrigin> imported;  // If set, `source` is empty or a kept checkpoint.

  bool is_unchecked() const { return imported && imported->is_unchecked; }
  // Whether groups are first written empty, and items are then added to them.
  bool is_filled_by_item() const { return hub || imported; }
  // Makes it an import, or changes the folders of one.
  void ImportFrom(const std::vector<std::filesystem::path>& folders);
  // Whether every shard has a digest.
  bool has_digests() const;
  std::vector<std::string> ShardDigests() const;
};

struct Manifest {
  std::string id;
  double copies = 0;  // The fraction of the data that is on every drive.
  ExpertShare share;  // The part of the main model that this store holds.
  std::vector<StoreDrive> drives;
  std::vector<StoredModel> models;
  // In a streamed store, the main model's experts are fetched on demand, and kept within the cap.
  bool is_streamed = false;
  std::optional<uint64_t> cap_bytes;
  bool codes_experts = false;  // Whether the main model's experts are to be coded.
  // Whether any index may have a coded item. Only then is the store of version 2.
  bool may_hold_coded = false;
  std::optional<StoreHome> home;  // Version 0.1 recorded none.
  uint64_t setup_mark = 0;        // The mark of the folder that setup last ran in, if not the home.
  std::filesystem::path folder;   // The store's folder. Not saved in the manifest.

  bool uses_hub() const;
  // The fraction of every payload that is placed on the drive.
  double PartOn(const StoreDrive& drive) const {
    return drive.is_retiring ? 0 : copies + (1 - copies) * drive.share;
  }
  // A hash of whatever decides where bytes go. The drives' order and paths do not affect it.
  uint64_t Layout() const;
  std::optional<size_t> FindDrive(std::string_view drive_id) const;
  // The first drive whose ownership is kUnproven, or null.
  const StoreDrive* FindUnprovenDrive() const;
  std::optional<size_t> FindModel(std::string_view name) const;
};

// Paths within `store` are kept relative to it, so that its folder can be moved or copied.
std::string FormatManifest(const Manifest& manifest, const std::filesystem::path& store);
// Throws kNotFound or kCorrupt with the cause but no remedy, or kUnsupported for a later version.
Manifest ReadManifest(const std::filesystem::path& file, const std::filesystem::path& store);

// Both paths must be absolute and normal.
bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);
// Makes the path absolute, with links resolved and no final slash.
std::filesystem::path ResolveFolder(const std::filesystem::path& folder);

}  // namespace deltafin::store
