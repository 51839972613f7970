#pragma once

// Which folders lie on one disk, and so share its rate.

#include <cstdint>
#include <filesystem>
#include <string>

namespace deltafin::plan {

// The same name for all file systems that the system places on one disk. `file_system` is a file's
// st_dev, and `root` holds Linux's sys/.
std::string DiskOf(uint64_t file_system, const std::filesystem::path& root = "/");

}  // namespace deltafin::plan
