#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace deltafin::plan {

// Names the disk under a file system, to tell which folders share a disk and so its rate.
// `file_system` is a file's st_dev, and `root` holds Linux's sys/.
std::string DiskOf(uint64_t file_system, const std::filesystem::path& root = "/");

}  // namespace deltafin::plan
