#pragma once

#include <filesystem>

#include "io/disk.h"

namespace deltafin {

// Adds the folder to the table as a drive, with a file of random bytes that are on the drive and
// not in the page cache: as many as half a second can write, from 16 MiB to 1 GiB. The file has no
// name, so however the process ends, nothing is left.
void AddScratchDrive(FileTable& table, const std::filesystem::path& folder);

}  // namespace deltafin
