#pragma once

#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "io/disk/disk.h"

namespace deltafin::io {

// What pacing adds to each read. Reads that are in flight together wait it out together.
inline constexpr double kPacedLatencySeconds = 0.15e-3;
// The rate of a drive that is not to be slowed.
inline constexpr double kUnpaced = std::numeric_limits<double>::infinity();

// Expands the rates of --pace (none, one for all, or one each) to one per drive. Throws kUsage.
std::vector<double> PaceOfEachDrive(std::span<const double> pace_gb_s, size_t drives);

// Emulates slower drives, at the rates of --pace. Each transfers one read at a time, and earns no
// credit while it is idle. With no rates, this returns `disk` itself. Throws kUsage.
std::unique_ptr<Disk> MakePacedDisk(std::unique_ptr<Disk> disk, const FileTable& table,
                                    std::span<const double> pace_gb_s);

}  // namespace deltafin::io
