#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace deltafin::io {

struct Mount {
  std::filesystem::path point;
  std::string type;  // Such as "ext4".
};

// The file system that holds a path, which is absolute and free of links. Empty if it is unknown.
Mount FindMount(const std::filesystem::path& path);
// The mount point that `table` lists for the path, if nothing is mounted there. Otherwise empty.
std::filesystem::path FindEmptyMountPoint(const std::filesystem::path& path,
                                          const char* table = "/etc/fstab");

// The size and free space of the file system that holds an existing path. Throws filesystem_error.
std::filesystem::space_info QuerySpace(const std::filesystem::path& path);
// Its free space, or no limit if it cannot be examined: the write that follows then says why.
uint64_t FreeBytesOrUnlimited(const std::filesystem::path& path);

}  // namespace deltafin::io
