#pragma once

// What lies, or would lie, on each drive, and how fast they give it together.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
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
  uint64_t free_bytes = 0;
  std::optional<size_t> same_disk_as;  // The first of the drives on its disk, if that is another.
};

struct DrivePlan {
  std::vector<PlannedDrive> drives;
  double read_bytes_s = 0;
  // The room that is still wanted. If any is, the shares are those of drives that have enough.
  uint64_t lacking_bytes = 0;
};

// Both measure the rates that are not stated, lower them to those of --pace, and throw kUsage if
// these do not fit the drives. Drives on one disk share its measured rate. A stated rate is taken
// as it is, so that folders can stand for drives that are yet to be bought.

// A model as it lies. The catalog was opened from `model`.
DrivePlan SurveyDrives(const Catalog& catalog, const std::filesystem::path& model,
                       std::span<const double> pace_gb_s);

// A store of that size, as setup would place it. It takes the place of what `replaced` holds.
DrivePlan PlanDrives(uint64_t bytes, std::span<const io::DriveChoice> choices,
                     std::span<const double> pace_gb_s, const io::FileTable& replaced = {});

}  // namespace deltafin::plan
