#include "io/files/backup_exclusion.h"

#include <sys/xattr.h>

#include <string_view>

#include "io/watchdog/watchdog.h"

namespace deltafin::io {

void ExcludeFromBackups(const std::filesystem::path& folder) {
  using std::string_view_literals::operator""sv;
  // A binary property list of one string: the header, the string, its offset, and the trailer.
  constexpr std::string_view kValue =
      "bplist00"
      "\x5f\x10\x11"
      "com.apple.backupd"
      "\x08"
      "\0\0\0\0\0\0\1\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x1c"sv;
  const BlockingCall call("mark", folder);
#ifdef __APPLE__
  setxattr(folder.c_str(), "com.apple.metadata:com_apple_backup_excludeItem", kValue.data(),
           kValue.size(), 0, 0);
#else
  // Nothing on Linux reads the mark, but a store then behaves alike on both systems.
  setxattr(folder.c_str(), "user.com.apple.metadata:com_apple_backup_excludeItem", kValue.data(),
           kValue.size(), 0);
#endif
}

}  // namespace deltafin::io
