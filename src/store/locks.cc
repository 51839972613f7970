#include "store/locks.h"

#include "base/fail.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;

io::File OpenLock(const fs::path& store, std::string_view name) {
  const fs::path folder = store / "locks";
  const io::BlockingCall call("open", folder);
  if (!fs::exists(folder)) io::MakeFolder(folder);
  return io::File::OpenToLock(folder / name);
}

}  // namespace

IndexLock::IndexLock(const fs::path& store) : file_(OpenLock(store, "index")) { file_.Lock(); }

io::File PinGroup(const fs::path& store, std::string_view group_name) {
  io::File pin = OpenLock(store, group_name);
  pin.Lock(io::File::Sharing::kShared);
  return pin;
}

std::optional<io::File> TryToClaimGroup(const fs::path& store, std::string_view group_name,
                                        const IndexLock& /*lock*/) {
  io::File claim = OpenLock(store, group_name);
  if (!claim.TryToLock()) return std::nullopt;
  return claim;
}

io::File LockToFetch(const fs::path& store) {
  io::File lock = OpenLock(store, "files");
  if (!lock.TryToLock(io::File::Sharing::kShared)) {
    Fail(ErrorKind::kIo,
         "setup is rewriting {}, which cannot take new experts meanwhile; wait for it to end",
         store.string());
  }
  return lock;
}

io::File LockToReplace(const fs::path& store) {
  io::File lock = OpenLock(store, "files");
  if (!lock.TryToLock()) {
    Fail(ErrorKind::kIo,
         "another process fetches experts into {}, so it cannot be rewritten now; stop that first",
         store.string());
  }
  return lock;
}

}  // namespace deltafin::store
