#include "base/threads/thread_pool.h"

#include <system_error>

#include "base/fail.h"
#include "base/stopwatch.h"

namespace deltafin {
namespace {

// A spin bridges the gap between two operations, yet is short against a read from a drive.
constexpr double kSpinSeconds = 100e-6;

void RelaxCore() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

template <typename Condition>
void ThreadPool::Signal::WaitUntil(double spin_seconds, const Condition& condition) {
  if (condition()) return;
  for (const Stopwatch spinning; spinning.seconds() < spin_seconds;) {
    RelaxCore();
    if (condition()) return;
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, condition);
  --sleepers_;
}

void ThreadPool::Signal::Notify() {
  if (sleepers_ == 0) return;
  // A sleeper holds the mutex from its last look at the condition until it can be woken.
  mutex_.lock();
  mutex_.unlock();
  changed_.notify_all();
}

ThreadPool::ThreadPool(size_t threads, Idling idling) : idling_(idling) {
  try {
    while (workers_.size() + 1 < threads) workers_.emplace_back([this] { Work(); });
  } catch (const std::system_error& error) {
    Stop();
    Fail(ErrorKind::kUsage, "the system started only {} of {} threads ({}); lower --threads",
         workers_.size() + 1, threads, error.what());
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  stopping_ = true;
  work_arrived_.Notify();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(const Loop& loop) {
  if (loop.count <= 1 || workers_.empty()) {
    for (size_t index = 0; index < loop.count; ++index) loop.call(loop.closure, index);
    return;
  }
  loop_ = loop;
  unfinished_ = loop.count;
  unclaimed_ = static_cast<ptrdiff_t>(loop.count);
  work_arrived_.Notify();
  work_finished_.WaitUntil(SpinSecondsAfter(RunUnclaimedTasks()),
                           [this] { return unfinished_ == 0; });
}

double ThreadPool::RunUnclaimedTasks() noexcept {
  const Stopwatch worked;
  for (ptrdiff_t left = unclaimed_--; left > 0; left = unclaimed_--) {
    loop_.call(loop_.closure, loop_.count - left);
    if (--unfinished_ == 0) work_finished_.Notify();
  }
  return worked.seconds();
}

// After long tasks the threads finish further apart, and waking them all would hold up the next
// loop.
double ThreadPool::SpinSecondsAfter(double worked_seconds) const {
  if (idling_ == Idling::kSleep) return 0;
  return std::clamp(worked_seconds / 4, kSpinSeconds, 10 * kSpinSeconds);
}

void ThreadPool::Work() {
  for (double worked_seconds = 0; !stopping_; worked_seconds = RunUnclaimedTasks()) {
    work_arrived_.WaitUntil(SpinSecondsAfter(worked_seconds),
                            [this] { return unclaimed_ > 0 || stopping_; });
  }
}

}  // namespace deltafin
