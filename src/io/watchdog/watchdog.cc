#include "io/watchdog/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <set>
#include <utility>

#include "base/console.h"
#include "base/system/interrupt.h"
#include "io/watchdog/sleeping_calls.h"

namespace deltafin::io {
namespace {

// A wait that can be cancelled gets the chance to end in good order.
constexpr size_t kGraceTicks = 4;
constexpr size_t kLooksPerDeadline = 4;
// A process that uses less of one core than this is idle. The ticking threads stay below it.
constexpr double kIdleCpuShare = 0.02;

struct Waits {
  // Never destroyed: files may be closed while the process exits.
  static Waits& Get() {
    static auto* const all = new Waits;
    return *all;
  }

  std::mutex calls_mutex;
  std::vector<BlockingCall*> calls;
  std::mutex stalls_mutex;  // Taken after calls_mutex.
  std::multiset<std::string> stalls;
};

double ProcessCpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::string AdviseOnDrive(double waited_s) {
  return fmt::format("its drive has not answered for {:g} s, so check it, or stop with Ctrl-C",
                     waited_s);
}

[[noreturn]] void ExitWithoutWaiting(std::string_view what) {
  Notice(fmt::format("stopped without waiting {}", what));
  _exit(StopExitStatus());
}

}  // namespace

Stall::Stall(std::string what, std::string_view advice) : what_(std::move(what)) {
  Waits& waits = Waits::Get();
  std::unique_lock lock(waits.stalls_mutex);
  const bool is_new = !waits.stalls.contains(what_);
  waits.stalls.insert(what_);
  lock.unlock();
  if (is_new) Notice(fmt::format("waiting {}; {}", what_, advice));
}

Stall::~Stall() {
  Waits& waits = Waits::Get();
  const std::scoped_lock lock(waits.stalls_mutex);
  waits.stalls.erase(waits.stalls.find(what_));
}

std::vector<std::string> ListStalls() {
  Waits& waits = Waits::Get();
  const std::scoped_lock lock(waits.stalls_mutex);
  std::vector<std::string> stalls(waits.stalls.begin(), waits.stalls.end());
  stalls.erase(std::unique(stalls.begin(), stalls.end()), stalls.end());
  return stalls;
}

BlockingCall::BlockingCall(std::string_view verb, const std::filesystem::path& path,
                           size_t deadlines)
    : verb_(verb), path_(path), deadlines_(deadlines) {
  if (IsThreadWatched()) return;
  Waits& waits = Waits::Get();
  const std::scoped_lock lock(waits.calls_mutex);
  waits.calls.push_back(this);
}

BlockingCall::~BlockingCall() {
  const int number = errno;  // The caller may be about to read the call's errno.
  Waits& waits = Waits::Get();
  {
    const std::scoped_lock lock(waits.calls_mutex);
    std::erase(waits.calls, this);
    stall_.reset();
  }
  errno = number;
}

Watchdog::Watchdog(const Deadline& deadline) : deadline_(deadline), thread_([this] { Watch(); }) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    is_over_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Watchdog::Watch() {
  HideCallsOfThisThread();
  std::unique_lock lock(mutex_);
  for (size_t tick = 1; !wake_.wait_for(lock, deadline_.tick, [&] { return is_over_; }); ++tick) {
    AgeCalls();
    if (tick % (deadline_.ticks / kLooksPerDeadline) == 0) AgeUnmarkedCalls();
    ExitIfStuck();
  }
}

void Watchdog::AgeCalls() const {
  Waits& waits = Waits::Get();
  const std::scoped_lock lock(waits.calls_mutex);
  for (BlockingCall* call : waits.calls) {
    if (++call->age_ticks_ != call->deadlines_ * deadline_.ticks) continue;
    call->stall_.emplace(fmt::format("to {} {}", call->verb_, call->path_.string()),
                         AdviseOnDrive(call->deadlines_ * deadline_.seconds));
  }
}

void Watchdog::AgeUnmarkedCalls() {
  const std::vector<SleepingCall> calls = ListSleepingCalls();
  std::erase_if(unmarked_, [&](const auto& known) {
    return std::ranges::find(calls, known.first, &SleepingCall::identity) == calls.end();
  });
  Waits& waits = Waits::Get();
  const std::scoped_lock lock(waits.calls_mutex);
  for (const SleepingCall& call : calls) {
    const auto is_it = [&](const BlockingCall* marked) { return marked->path_ == call.path; };
    if (std::ranges::any_of(waits.calls, is_it)) continue;
    UnmarkedCall& known = unmarked_[call.identity];
    if (known.looks++ != kLooksPerDeadline) continue;
    known.stall.emplace(fmt::format("to {} {}", call.verb, call.path),
                        AdviseOnDrive(deadline_.seconds));
  }
}

void Watchdog::ExitIfStuck() {
  if (!StopRequest().is_requested()) {
    stalled_ticks_ = stopping_ticks_ = 0;
    return;
  }
  const std::vector<std::string> stalls = ListStalls();
  stalled_ticks_ = stalls.empty() ? 0 : stalled_ticks_ + 1;
  if (stalled_ticks_ > kGraceTicks) ExitWithoutWaiting(stalls.front());

  // Not every call that can block is seen. An orderly end computes or writes, and so uses a core.
  if (stopping_ticks_++ % deadline_.ticks != 0) return;
  const double before_s = std::exchange(cpu_s_, ProcessCpuSeconds());
  if (stopping_ticks_ > 1 && cpu_s_ - before_s < kIdleCpuShare * deadline_.seconds) {
    ExitWithoutWaiting(fmt::format("any longer: nothing has moved for {}", deadline_.ToString()));
  }
}

}  // namespace deltafin::io
