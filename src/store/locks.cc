#include "format/store/locks.h"

#include "base/fail.h"
#include "io/watchdog.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

File OpenLock(const fs::path& store, std::string_view name) {
  const fs::path folder = store / "locks";
  const BlockingCall call("open", folder);
  if (!fs::exists(folder)) MakeFolder(folder);
  return File::OpenToLock(folder / name);
}

}  // namespace

IndexLock::IndexLock(const fs::path& store) : file_(OpenLock(store, "index")) { file_.Lock(); }

File PinGroup(const fs::path& store, std::string_view group_name) {
  File pin = OpenLock(store, group_name);
  pin.Lock(File::Sharing::kShared);
  return pin;
}

std::optional<File> TryToClaimGroup(const fs::path& store, std::string_view group_name,
                                    const IndexLock& /*lock*/) {
  File claim = OpenLock(store, group_name);
  if (!claim.TryToLock()) return std::nullopt;
  return claim;
}

File LockToFetch(const fs::path& store) {
  File lock = OpenLock(store, "files");
  if (!lock.TryToLock(File::Sharing::kShared)) {
    Fail(ErrorKind::kIo,
         "setup is re-placing {}, which cannot take new experts meanwhile; wait for it to end",
         store.string());
  }
  return lock;
}

File LockToReplace(const fs::path& store) {
  File lock = OpenLock(store, "files");
  if (!lock.TryToLock()) {
    Fail(ErrorKind::kIo,
         "another process fetches experts into {}, so it cannot be re-placed now; stop that first",
         store.string());
  }
  return lock;
}

}  // namespace deltafin
