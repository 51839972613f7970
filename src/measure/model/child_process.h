#pragma once

#include <functional>
#include <string>

namespace deltafin::measure {

// Sends the result and ends the process, without the time that freeing a model would take.
using Reply = std::function<void(const std::string& result)>;

// Runs `work` in a forked process, which must reply, and throws what it throws. The caller has no
// other threads, and has never used a GPU: a child could not.
std::string RunInChild(const std::function<void(const Reply&)>& work);

}  // namespace deltafin::measure
