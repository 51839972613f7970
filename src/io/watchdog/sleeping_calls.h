#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace deltafin::io {

// A system call on a file or a folder, in which one of the process's threads is blocked.
struct SleepingCall {
  std::string identity;  // Constant for as long as the call lasts.
  std::string_view verb;
  std::string path;
};

// Finds blocked calls that no BlockingCall marks, such as std::filesystem's. It reads /proc, so
// outside Linux the list is empty.
std::vector<SleepingCall> ListSleepingCalls();
// Leaves the calling thread out of ListSleepingCalls.
void HideCallsOfThisThread();

}  // namespace deltafin::io
