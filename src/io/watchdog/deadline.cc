#include "io/watchdog/deadline.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <set>
#include <thread>

#include "base/console.h"
#include "base/fail.h"
#include "io/watchdog/sleeping_calls.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;

// Long enough for a disk to spin up, and short enough for a copy to serve within half a minute.
constexpr double kDefaultDeadlineSeconds = 15;
constexpr double kShortestDeadlineSeconds = 0.1;
constexpr double kLongestDeadlineSeconds = 86'400;
constexpr double kLongestTickSeconds = 0.25;
constexpr double kLeastTicks = 20;

double ReadDeadlineSeconds() {
  const char* text = std::getenv("DELTAFIN_DRIVE_TIMEOUT");
  if (text == nullptr || *text == '\0') return kDefaultDeadlineSeconds;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end == '\0' && seconds >= kShortestDeadlineSeconds && seconds <= kLongestDeadlineSeconds) {
    return seconds;
  }
  Fail(ErrorKind::kUsage, "DELTAFIN_DRIVE_TIMEOUT is '{}'; give seconds, from {} to {}", text,
       kShortestDeadlineSeconds, kLongestDeadlineSeconds);
}

struct HungFolders {
  // Never destroyed: a call that was given up may return while the process exits.
  static HungFolders& Get() {
    static auto* const all = new HungFolders;
    return *all;
  }

  std::mutex mutex;
  std::set<fs::path> folders;
};

thread_local bool is_thread_watched = false;

// Runs another thread's timed calls. It is reused, because a call may be as small as a stat.
class HelperThread {
 public:
  HelperThread() : thread_([mailbox = mailbox_] { Serve(*mailbox); }) {}
  HelperThread(const HelperThread&) = delete;
  HelperThread& operator=(const HelperThread&) = delete;

  ~HelperThread() {
    std::unique_lock lock(mailbox_->mutex);
    mailbox_->is_stopping = true;
    const bool is_stuck = mailbox_->is_busy;
    mailbox_->changed.notify_all();
    lock.unlock();
    is_stuck ? thread_.detach() : thread_.join();
  }

  // Returns false if the deadline was missed, after which this helper must take no further call.
  bool Run(const fs::path& folder, std::function<void()> call, const Deadline& deadline) {
    std::unique_lock lock(mailbox_->mutex);
    mailbox_->call = std::move(call);
    mailbox_->is_busy = true;
    mailbox_->changed.notify_all();
    for (size_t tick = 0; tick < deadline.ticks; ++tick) {
      if (!mailbox_->changed.wait_for(lock, deadline.tick, [&] { return !mailbox_->is_busy; }))
        continue;
      if (mailbox_->error) std::rethrow_exception(std::exchange(mailbox_->error, nullptr));
      return true;
    }
    if (!IsHung(folder)) {
      MarkHung(folder, true);
      Notice(fmt::format("{} has not answered for {}, so it counts as missing until it does",
                         folder.string(), deadline.ToString()));
    }
    mailbox_->hung_folder = folder;
    return false;
  }

 private:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<void()> call;
    std::exception_ptr error;
    std::optional<fs::path> hung_folder;
    bool is_busy = false;
    bool is_stopping = false;
  };

  static void Serve(Mailbox& mailbox) {
    MarkThreadAsWatched();
    std::unique_lock lock(mailbox.mutex);
    while (true) {
      mailbox.changed.wait(lock, [&] { return mailbox.is_busy || mailbox.is_stopping; });
      if (!mailbox.is_busy) return;
      lock.unlock();
      try {
        std::exchange(mailbox.call, nullptr)();
      } catch (...) {
        mailbox.error = std::current_exception();
      }
      lock.lock();
      mailbox.is_busy = false;
      if (mailbox.hung_folder) MarkHung(*mailbox.hung_folder, false);
      mailbox.changed.notify_all();
    }
  }

  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::thread thread_;
};

thread_local std::unique_ptr<HelperThread> helper_thread;

}  // namespace

Deadline::Deadline(double limit_s)
    : seconds(limit_s),
      tick(std::min(kLongestTickSeconds, limit_s / kLeastTicks)),
      ticks(std::lround(limit_s / tick.count())) {}

const Deadline& Deadline::OfDrives() {
  static const Deadline deadline(ReadDeadlineSeconds());
  return deadline;
}

std::string Deadline::ToString() const { return fmt::format("{:g} s", seconds); }

bool IsHung(const fs::path& folder) {
  HungFolders& hung = HungFolders::Get();
  const std::scoped_lock lock(hung.mutex);
  return hung.folders.contains(folder);
}

void MarkHung(const fs::path& folder, bool is_hung) {
  HungFolders& hung = HungFolders::Get();
  const std::scoped_lock lock(hung.mutex);
  if (is_hung) {
    hung.folders.insert(folder);
  } else {
    hung.folders.erase(folder);
  }
}

void RequireNotHung(const fs::path& file) {
  const fs::path folder = file.parent_path();
  if (IsThreadWatched() || (!IsHung(folder) && !IsHung(folder.parent_path()))) return;
  Fail(ErrorKind::kIo, "cannot open {}: its drive does not answer", file.string());
}

void MarkThreadAsWatched() {
  is_thread_watched = true;
  HideCallsOfThisThread();
}

bool IsThreadWatched() { return is_thread_watched; }

bool RunWithDeadline(const fs::path& folder, std::function<void()> call, const Deadline& deadline) {
  if (IsThreadWatched()) {
    call();
    return true;
  }
  if (IsHung(folder)) return false;
  if (!helper_thread) helper_thread = std::make_unique<HelperThread>();
  if (helper_thread->Run(folder, std::move(call), deadline)) return true;
  helper_thread.reset();
  return false;
}

}  // namespace deltafin::io
