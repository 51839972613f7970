#include "plan/disks.h"

#include <fmt/format.h>
#include <sys/stat.h>

#ifdef __APPLE__
#include <cstdlib>
#else
#include <sys/sysmacros.h>
#endif

#include <vector>

namespace deltafin::plan {

#ifdef __APPLE__

// The volumes of a disk or an APFS container are named disk3s1, disk3s2 and so on.
std::string DiskOf(uint64_t file_system, const std::filesystem::path& /*root*/) {
  const char* const found = devname(static_cast<dev_t>(file_system), S_IFBLK);
  const std::string_view name = found != nullptr ? found : "";
  constexpr std::string_view kPrefix = "disk";
  if (!name.starts_with(kPrefix)) return fmt::to_string(file_system);
  return std::string(name.substr(0, name.find('s', kPrefix.size())));
}

#else

std::string DiskOf(uint64_t file_system, const std::filesystem::path& root) {
  namespace fs = std::filesystem;
  const std::string number = fmt::format("{}:{}", major(file_system), minor(file_system));
  std::error_code error;
  fs::path device = fs::canonical(root / "sys/dev/block" / number, error);
  // An encrypted or logical volume is followed down, unless it spans several devices.
  while (!error) {
    if (fs::exists(device / "partition", error)) device = device.parent_path();
    const std::vector<fs::path> below(fs::directory_iterator(device / "slaves", error), {});
    if (below.size() != 1) return device.string();
    device = fs::canonical(below[0], error);
  }
  return fmt::to_string(file_system);
}

#endif

}  // namespace deltafin::plan
