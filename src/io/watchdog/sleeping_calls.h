#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace deltafin::io {

// A call on a file or a folder, in which one of the process's threads sleeps.
struct SleepingCall {
  std::string identity;  // The same for as long as that call lasts.
  std::string_view verb;
  std::string path;
};

// For the calls that std::filesystem makes, which nothing marks. Only Linux tells, so elsewhere it
// is empty.
std::vector<SleepingCall> ListSleepingCalls();
// Leaves the calling thread out of that list.
void HideCallsOfThisThread();

}  // namespace deltafin::io
