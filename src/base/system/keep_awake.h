#pragma once

#include <sys/types.h>

namespace deltafin {

// While it lives, a Mac does not fall asleep for lack of keystrokes. Its display still does, and
// closing the lid still puts it to sleep. Where the program is absent, it does nothing.
class KeepAwake {
 public:
  explicit KeepAwake(const char* caffeinate = "/usr/bin/caffeinate");
  KeepAwake(const KeepAwake&) = delete;
  KeepAwake& operator=(const KeepAwake&) = delete;
  ~KeepAwake();

 private:
  pid_t child_ = 0;
};

}  // namespace deltafin
