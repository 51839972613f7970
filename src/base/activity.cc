#include "base/activity.h"

#include <utility>

#include "base/timeline.h"

namespace deltafin {
namespace {

struct Account {
  ActivitySeconds seconds{};
  Activity current = Activity::kIdle;
  double since_s = TimelineSeconds();
};

Account& AccountOfThisThread() {
  thread_local Account account;
  return account;
}

// Returns the activity that was running.
Activity SwitchTo(Activity next) {
  Account& account = AccountOfThisThread();
  const double now_s = TimelineSeconds();
  const auto index = static_cast<size_t>(account.current);
  account.seconds[index] += now_s - account.since_s;
  if (account.current != Activity::kIdle) {
    AddSpan("time", kActivityNames[index], {}, account.since_s, now_s);
  }
  account.since_s = now_s;
  return std::exchange(account.current, next);
}

}  // namespace

ScopedActivity::ScopedActivity(Activity activity) : outer_(SwitchTo(activity)) {}

ScopedActivity::~ScopedActivity() { SwitchTo(outer_); }

ActivitySeconds SecondsOfThisThread() {
  const Account& account = AccountOfThisThread();
  SwitchTo(account.current);
  return account.seconds;
}

}  // namespace deltafin
