#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/catalog.h"
#include "io/disk/drive_choice.h"

namespace deltafin::plan {

struct PlannedDrive {
  enum class Rate { kStated, kMeasured, kPaced, kShared, kMissing };

  std::filesystem::path folder;
  double gb_s = 0;
  Rate rate = Rate::kStated;
  uint64_t bytes = 0;
  std::optional<uint64_t> free_bytes;  // Empty for a stated drive without a size.
  std::optional<size_t> same_disk_as;  // An earlier drive on the same disk, if any.
  uint64_t file_system = 0;            // Drives with the same share their free bytes.
};

// A drive of a machine that is not here.
struct StatedDrive {
  std::string name;
  double gb_s = 0;
  std::optional<uint64_t> bytes;  // Without a size, it is taken to be large enough.
};

struct DrivePlan {
  std::vector<PlannedDrive> drives;
  double read_bytes_s = 0;
  // Disk space that is missing. If any is, the drives' shares assume that all have enough.
  uint64_t lacking_bytes = 0;
};

// Both functions measure the rates that are not stated, cap them at those of --pace, and throw
// kUsage if these do not fit the drives. Drives on one disk share its measured rate. A stated rate
// is trusted, so that folders can stand for drives that are yet to be bought.

// Each drive's bytes and rate for an installed model. The catalog was opened from `model`.
DrivePlan SurveyDrives(const Catalog& catalog, const std::filesystem::path& model,
                       std::span<const double> pace_gb_s);

// Each drive's bytes and rate for a new store, as setup would place it, with `replaced` deleted.
DrivePlan PlanDrives(uint64_t bytes, std::span<const io::DriveChoice> choices,
                     std::span<const double> pace_gb_s, const io::FileTable& replaced = {});
// PlanDrives for drives that are not here. It looks at no folder.
DrivePlan PlanStatedDrives(uint64_t bytes, std::span<const StatedDrive> drives,
                           std::span<const double> pace_gb_s);
// Gives the drives of either of those plans their parts of a store of that size, as setup would.
void ShareOut(uint64_t bytes, DrivePlan& plan);

}  // namespace deltafin::plan
