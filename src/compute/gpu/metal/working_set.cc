#include "compute/gpu/metal/working_set.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>

#include "base/console.h"
#include "base/error.h"
#include "base/sizes.h"

namespace deltafin::metal {
namespace {

constexpr size_t kUnitBytes = 16 * kMiB;

// The Mac's folder is the user's whatever the environment says, and is not swept as $TMPDIR is.
std::filesystem::path LedgerFolder() {
#ifdef __APPLE__
  std::array<char, PATH_MAX> folder = {};
  if (confstr(_CS_DARWIN_USER_CACHE_DIR, folder.data(), folder.size()) > 0) return folder.data();
  return "/tmp";
#else
  const char* folder = getenv("TMPDIR");
  return folder != nullptr ? folder : "/tmp";
#endif
}

// The units that this process holds. Each is a lock on one byte of an empty file.
class Ledger {
 public:
  // Closing any descriptor of the file would drop all of the process's locks, so there is just one.
  static Ledger& OfProcess() {
    static auto& ledger = *new Ledger;
    return ledger;
  }

  // Returns how many it got, out of those numbered below `most`.
  size_t Take(size_t wanted, size_t most) {
    const std::scoped_lock lock(mutex_);
    size_t taken = 0;
    for (size_t unit = 0; unit < most && taken < wanted; ++unit) {
      if (held_.contains(unit) || !SetLock(unit, F_WRLCK)) continue;
      held_.insert(unit);
      ++taken;
    }
    return taken;
  }

  void GiveBack(size_t count) {
    const std::scoped_lock lock(mutex_);
    while (count-- > 0) SetLock(held_.extract(*held_.rbegin()).value(), F_UNLCK);
  }

 private:
  static int OpenFile() {
    const std::filesystem::path path = LedgerFolder() / "deltafin-metal.lock";
    const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0) {
      Notice(fmt::format(
          "cannot open {} ({}), so other Deltafin processes' use of the GPU is not counted",
          path.string(), DescribeErrno(errno)));
    }
    return file;
  }

  // False only if another process holds the unit. With no file, this one has to assume it is alone.
  bool SetLock(size_t unit, short kind) const {
    struct flock range = {};
    range.l_type = kind;
    range.l_whence = SEEK_SET;
    range.l_start = static_cast<off_t>(unit);
    range.l_len = 1;
    return fcntl(file_, F_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
  }

  int file_ = OpenFile();
  std::mutex mutex_;
  std::set<size_t> held_;
};

}  // namespace

WorkingSetClaim::WorkingSetClaim(const Adapter& adapter)
    : working_set_bytes_(adapter.working_set_bytes) {}

WorkingSetClaim::~WorkingSetClaim() { Ledger::OfProcess().GiveBack(units_); }

size_t WorkingSetClaim::most_bytes() const {
  return RoundDown(working_set_bytes_ / 100 * 95, kUnitBytes);
}

size_t WorkingSetClaim::GrowTo(size_t bytes) {
  const size_t wanted = DivideUp(std::min(bytes, most_bytes()), kUnitBytes);
  if (wanted > units_)
    units_ += Ledger::OfProcess().Take(wanted - units_, most_bytes() / kUnitBytes);
  return units_ * kUnitBytes;
}

std::string WorkingSetClaim::Explain(size_t granted_bytes) const {
  if (granted_bytes < most_bytes()) {
    return fmt::format(
        "other Deltafin processes have {} of the {} that the GPU may safely keep resident; stop "
        "them, or lower their --ram",
        FormatBytes(most_bytes() - granted_bytes), FormatBytes(most_bytes()));
  }
  return fmt::format("the GPU may safely keep only 95% of Metal's working set of {} resident",
                     FormatBytes(working_set_bytes_));
}

}  // namespace deltafin::metal
