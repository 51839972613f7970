#pragma once

// Where a thread's time goes. For the thread that runs the passes, that is a token's time.

#include <array>
#include <cstddef>
#include <string_view>

namespace deltafin {

enum class Activity {
  kAwaitingDrives,
  kAwaitingUploads,  // Of weights that have been read, and their change of encoding.
  kSpine,            // All arithmetic but that of the routed experts.
  kExperts,
  kAllocating,
  kIdle,  // Between passes.
};
inline constexpr std::array<std::string_view, 6> kActivityNames = {"drives",  "uploads",    "spine",
                                                                   "experts", "allocating", "idle"};

using ActivitySeconds = std::array<double, kActivityNames.size()>;

// Charges the calling thread's time to an activity, except that of the scopes within it.
class ScopedActivity {
 public:
  explicit ScopedActivity(Activity activity);
  ScopedActivity(const ScopedActivity&) = delete;
  ScopedActivity& operator=(const ScopedActivity&) = delete;
  ~ScopedActivity();

 private:
  Activity outer_;
};

// Totals up to now. Only their differences have a meaning.
ActivitySeconds SecondsOfThisThread();

}  // namespace deltafin
