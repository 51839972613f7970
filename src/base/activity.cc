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

// Returns the activity that was running.
Activity SwitchTo(Account& account, Activity next) {
  const double now_s = TimelineSeconds();
  const auto index = static_cast<size_t>(account.current);
  account.seconds[index] += now_s - account.since_s;
  if (account.current != Activity::kIdle) {
    AddSpan("time", kActivityNames[index], {}, account.since_s, now_s);
  }
  account.since_s = now_s;
  return std::exchange(account.current, next);
}

Account& AccountOfThisThread() {
  thread_local Account account;
  return account;
}

}  // namespace

ScopedActivity::ScopedActivity(Activity activity)
    : outer_(SwitchTo(AccountOfThisThread(), activity)) {}

ScopedActivity::~ScopedActivity() { SwitchTo(AccountOfThisThread(), outer_); }

ActivitySeconds SecondsOfThisThread() {
  Account& account = AccountOfThisThread();
  SwitchTo(account, account.current);
  return account.seconds;
}

}  // namespace deltafin
