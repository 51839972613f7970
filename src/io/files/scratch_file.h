#pragma once

#include <filesystem>

#include "io/disk/disk.h"

namespace deltafin::io {

// An empty, unlinked file, so that however the process ends, nothing is left. Throws unless the
// folder can be written to and has `least_bytes` free.
std::shared_ptr<File> CreateScratchFile(const std::filesystem::path& folder, uint64_t least_bytes);

// Adds the folder to the table as a drive, with a scratch file of random bytes that are synced and
// not in the page cache: as many as half a second can write, from 16 MiB to 1 GiB.
void AddScratchDrive(FileTable& table, const std::filesystem::path& folder);

}  // namespace deltafin::io
