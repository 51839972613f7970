#pragma once

// What a thread's time is charged to. On the thread that runs the passes, it explains a token's
// cost.

#include <array>
#include <string_view>

namespace deltafin {

enum class Activity {
  kAwaitingDrives,
  kAwaitingUploads,  // Copying or re-encoding weights that have been read.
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

// The calling thread's running totals. Only their differences have a meaning.
ActivitySeconds SecondsOfThisThread();

}  // namespace deltafin
