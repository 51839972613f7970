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

inline constexpr int kStoreVersion = 1;
inline constexpr std::string_view kManifestName = "store.json";
// In the store's folder, and on each drive.
inline constexpr std::string_view kSpareManifestName = "store.json.copy";
inline constexpr std::string_view kLockName = "store.lock";
inline constexpr std::string_view kCorrectionName = "corrected";
inline constexpr std::string_view kMainModel = "main";
inline constexpr std::string_view kDsparkModel = "dspark";
inline constexpr std::string_view kSmallQwenModel = "qwen-small";
inline constexpr std::string_view kLargeQwenModel = "qwen-large";

// Whose data a drive holds. Copies of a store or of a drive carry the same ids as the original.
enum class Standing {
  kOwn,
  kUnproven,   // The store's folder may be a copy of one that is out of sight. Nothing is deleted.
  kBorrowed,   // The store's folder is a copy, and the drive is the original's.
  kDuplicate,  // The drive was found by searching, and may be a backup of the one that is missing.
};

struct StoreDrive {
  std::string id;
  std::filesystem::path folder;  // Where it was last seen.
  std::optional<double> gb_s;    // A lone drive needs none.
  double share = 0;              // Of the bytes that have one home.
  bool is_retiring = false;      // Its data is being moved to the others.
  // Of its data folder, and where its file system was mounted. Version 0.1 recorded neither.
  uint64_t inode = 0;
  std::filesystem::path mount;

  // FindDrives sets the rest. Only that a retiring drive is borrowed is stored.
  bool is_missing = false;
  uint64_t found_inode = 0;
  Standing standing = Standing::kOwn;
  std::filesystem::path original;   // The store that it is borrowed from.
  std::filesystem::path last_seen;  // The recorded path, if it was found at another.

  bool is_writable() const {
    return !is_missing && (standing == Standing::kOwn || standing == Standing::kUnproven);
  }
  // One that is being retired may be failing, so nothing is written to it.
  bool keeps_spares() const { return is_writable() && !is_retiring; }
};

// The store's folder that last claimed a drive.
struct StoreHome {
  std::filesystem::path folder;
  uint64_t mark = 0;  // A move within a file system keeps it, and a copy has another.
};

struct HubOrigin {
  std::string repository;
  std::string revision;  // As it was asked for: a branch, a tag or a commit.
  std::string commit;
};

// What can be put in a URL or a path: OWNER/NAME, and lower-case hexadecimal digits.
bool IsRepositoryName(std::string_view text);
bool IsCommit(std::string_view text);
// Whether it may name a model, a group or a drive.
bool IsPlainName(std::string_view text);

struct StoredModel {
  std::string name;
  std::filesystem::path source;
  uint64_t identity = 0;
  Encoding expert_encoding = Encoding::kMxfp4;
  std::vector<std::string> groups;
  std::vector<ModelFile> files;
  std::optional<HubOrigin> hub;  // Then `source` is empty, unless some files are also in a folder.
  // What its prefixes and journals bear, if version 0.1 made it from a checkpoint, or if it has
  // held a damaged shard.
  std::optional<uint64_t> fingerprint;

  // Whether every shard has one.
  bool has_digests() const;
  std::vector<std::string> ShardDigests() const;
};

struct Manifest {
  std::string id;
  double copies = 0;  // The part that is on every drive.
  ExpertShare share;  // Of the main model.
  std::vector<StoreDrive> drives;
  std::vector<StoredModel> models;
  // The main model's experts are fetched when they are needed, and kept within the cap.
  bool is_streamed = false;
  std::optional<uint64_t> cap_bytes;
  std::optional<StoreHome> home;  // Version 0.1 recorded none.
  uint64_t setup_mark = 0;        // Of the folder that setup last ran in, if that is not the home.
  std::filesystem::path folder;   // Not stored: that of the store for which it was read.

  bool uses_hub() const;
  // The part of every payload that is placed on the drive.
  double PartOn(const StoreDrive& drive) const {
    return drive.is_retiring ? 0 : copies + (1 - copies) * drive.share;
  }
  // Changes with whatever decides where bytes go, and not with the drives' order or paths.
  uint64_t Layout() const;
  std::optional<size_t> FindDrive(std::string_view drive_id) const;
  // The first one, or null.
  const StoreDrive* FindUnprovenDrive() const;
  std::optional<size_t> FindModel(std::string_view name) const;
};

// Paths within `store` are kept relative to it, so that its folder can be moved or copied.
std::string FormatManifest(const Manifest& manifest, const std::filesystem::path& store);
// Throws kNotFound or kCorrupt with the cause but no remedy, or kUnsupported for a later version.
Manifest ReadManifest(const std::filesystem::path& file, const std::filesystem::path& store);

// Both paths are absolute and normal.
bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);
// Absolute, with links resolved and no final slash.
std::filesystem::path ResolveFolder(const std::filesystem::path& folder);

}  // namespace deltafin::store
