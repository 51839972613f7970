#include "io/files/lock_wait.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/sysmacros.h>
#endif

#include <atomic>
#include <cerrno>
#include <fstream>
#include <future>
#include <optional>
#include <sstream>
#include <thread>

#include "base/system/interrupt.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::io {
namespace {

// How long a wait is silent and ignores Ctrl-C. Locks are held briefly, and giving up would lose
// what was fetched.
constexpr size_t kQuietLockTicks = 8;
// Threads may queue for one lock, and Ctrl-C should not wait for each one's quiet ticks.
std::atomic<bool> is_any_lock_stuck = false;

// Only Linux reports who holds a lock.
std::optional<pid_t> FindLockHolder([[maybe_unused]] const File& file) {
#ifdef __linux__
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) return std::nullopt;
  const std::string name =
      fmt::format("{:02x}:{:02x}:{}", major(status.st_dev), minor(status.st_dev), status.st_ino);
  std::ifstream locks("/proc/locks");
  for (std::string line; getline(locks, line);) {
    std::string number, kind, force, access, locked;
    pid_t holder = 0;
    std::istringstream(line) >> number >> kind >> force >> access >> holder >> locked;
    if (kind == "FLOCK" && locked == name && holder > 0) return holder;
  }
#endif
  return std::nullopt;
}

std::string AdviseOnLock(const File& file) {
  const std::optional<pid_t> holder = FindLockHolder(file);
  if (holder == getpid()) return "another thread holds it, and may be waiting for a drive";
  return fmt::format("{} holds it, so if that is suspended, resume or end it",
                     holder ? fmt::format("process {}", *holder) : "another process");
}

}  // namespace

// The wait is the kernel's, on another thread, since polling would lose every turn to those who
// come back at once. A copy of a descriptor shares its lock, and keeps it no longer than it is
// open.
int AwaitLock(const File& file, int operation) {
  const int copy = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return errno;
  std::packaged_task<int()> wait([copy, operation] {
    int number = EINTR;
    while (number == EINTR) number = flock(copy, operation) == 0 ? 0 : errno;
    close(copy);
    return number;
  });
  std::future<int> outcome = wait.get_future();
  std::thread(std::move(wait)).detach();

  std::optional<Stall> stall;
  for (size_t tick = 1; outcome.wait_for(Deadline::OfDrives().tick) != std::future_status::ready;
       ++tick) {
    if (tick >= kQuietLockTicks) is_any_lock_stuck = true;
    if (is_any_lock_stuck) StopRequest().ThrowIfRequested();
    if (tick == kQuietLockTicks) {
      stall.emplace("for the lock " + file.path().string(), AdviseOnLock(file));
    }
  }
  is_any_lock_stuck = false;
  return outcome.get();
}

}  // namespace deltafin::io
