#include "io/disk/disk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "io/files/file.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::io {

namespace fs = std::filesystem;

bool SetUncached(const File& file, bool uncached) {
#ifdef __APPLE__
  return fcntl(file.descriptor(), F_NOCACHE, uncached ? 1 : 0) == 0;
#else
  return fcntl(file.descriptor(), F_SETFL, uncached ? O_DIRECT : 0) == 0;
#endif
}

FileTable GroupByDrive(std::span<const fs::path> files) {
  FileTable table;
  std::vector<dev_t> devices;
  for (const fs::path& path : files) {
    const BlockingCall call("examine", path);
    struct stat status{};
    stat(path.c_str(), &status);  // A missing file is reported when it is opened.
    const size_t drive = std::find(devices.begin(), devices.end(), status.st_dev) - devices.begin();
    if (drive == devices.size()) {
      devices.push_back(status.st_dev);
      table.drives.push_back(fs::weakly_canonical(path).parent_path());
    }
    table.files.push_back({path, drive});
  }
  return table;
}

}  // namespace deltafin::io
