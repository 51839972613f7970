#include "io/files/mounts.h"

#ifdef __APPLE__
#include <sys/mount.h>
#else
#include <mntent.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <memory>

#include "io/files/file.h"

namespace deltafin::io {

namespace fs = std::filesystem;

#ifdef __APPLE__

Mount FindMount(const fs::path& path) {
  struct statfs status{};
  if (statfs(NearestThatExists(path).c_str(), &status) != 0) return {};
  return {status.f_mntonname, status.f_fstypename};
}

// The system removes the mount point of a volume that leaves, and only root can make it again.
fs::path FindEmptyMountPoint(const fs::path& /*path*/, const char* /*table*/) { return {}; }

// fs::space calls statvfs, whose 32-bit counts of blocks wrap at 16 TiB. And libc++ reports a count
// of zero, as on a full drive, as the largest number.
fs::space_info QuerySpace(const fs::path& path) {
  struct statfs status{};
  if (statfs(path.c_str(), &status) != 0) {
    throw fs::filesystem_error("cannot get free space", path, {errno, std::generic_category()});
  }
  return {status.f_blocks * status.f_bsize, status.f_bfree * status.f_bsize,
          status.f_bavail * status.f_bsize};
}

#else

namespace {

// The deepest entry that holds the path, and of equal ones the last.
Mount FindInTable(const fs::path& path, const char* name) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent(name, "re"), endmntent);
  Mount found;
  mntent entry{};
  std::array<char, size_t{4} * PATH_MAX> line{};
  while (table && getmntent_r(table.get(), &entry, line.data(), line.size()) != nullptr) {
    fs::path point = entry.mnt_dir;
    if (!point.has_filename()) point = point.parent_path();
    const bool holds_path = std::ranges::mismatch(point, path).in1 == point.end();
    if (holds_path && point.native().size() >= found.point.native().size()) {
      found = {point, entry.mnt_type};
    }
  }
  return found;
}

}  // namespace

Mount FindMount(const fs::path& path) { return FindInTable(path, "/proc/self/mounts"); }

fs::path FindEmptyMountPoint(const fs::path& path, const char* table) {
  const fs::path listed = FindInTable(path, table).point;
  const fs::path mounted = FindMount(path).point;
  return !mounted.empty() && listed.native().size() > mounted.native().size() ? listed : fs::path();
}

fs::space_info QuerySpace(const fs::path& path) { return fs::space(path); }

#endif

uint64_t FreeBytesOrUnlimited(const fs::path& path) {
  try {
    return QuerySpace(path).available;
  } catch (const fs::filesystem_error&) {
    return UINT64_MAX;
  }
}

}  // namespace deltafin::io
