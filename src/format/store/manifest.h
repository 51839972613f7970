#pragma once

// store.json: a store's drives and models.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/matrix.h"

namespace deltafin {

inline constexpr int kStoreVersion = 1;
inline constexpr std::string_view kManifestName = "store.json";
// In the store's folder, and on each drive.
inline constexpr std::string_view kSpareManifestName = "store.json.copy";
inline constexpr std::string_view kMainModel = "main";

struct StoreDrive {
  std::string id;
  std::filesystem::path folder;  // Where it was last seen.
  std::optional<double> gb_s;    // A lone drive needs none.
  double share = 0;              // Of the bytes that have one home.
  bool is_retiring = false;      // Its data is being moved to the others.
  bool is_missing = false;       // Not stored: set by FindDrives.
};

// A file of the original checkpoint.
struct ModelFile {
  std::string name;  // Relative to the checkpoint's folder.
  uint64_t bytes = 0;
  uint64_t sample = 0;  // A checksum of some parts, which tells it from another model's.
  // Set if the store's folder has a plain copy, as of the config and the tokenizer.
  std::optional<uint64_t> copy_checksum;
  bool is_shard = false;
};

struct StoredModel {
  std::string name;
  std::filesystem::path source;
  uint64_t identity = 0;
  Encoding expert_encoding = Encoding::kMxfp4;
  std::vector<std::string> groups;
  std::vector<ModelFile> files;
};

struct Manifest {
  std::string id;
  double copies = 0;  // The part that is on every drive.
  size_t host = 1;    // The store holds this host's share of the experts,
  size_t hosts = 1;   // out of so many.
  std::vector<StoreDrive> drives;
  std::vector<StoredModel> models;

  // Changes with whatever decides where bytes go, and not with the drives' order or paths.
  uint64_t Layout() const;
  std::optional<size_t> FindDrive(std::string_view drive_id) const;
  std::optional<size_t> FindModel(std::string_view name) const;
};

// For a store or a drive.
std::string MakeRandomId();

// Paths within `store` are kept relative to it, so that its folder can be moved or copied.
std::string FormatManifest(const Manifest& manifest, const std::filesystem::path& store);
// Throws kNotFound or kCorrupt with the cause but no remedy, or kUnsupported for a later version.
Manifest ReadManifest(const std::filesystem::path& file, const std::filesystem::path& store);

// Both paths are absolute and normal.
bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);
// Absolute, with links resolved and no final slash.
std::filesystem::path ResolveFolder(const std::filesystem::path& folder);

}  // namespace deltafin
