#pragma once

#include <sys/types.h>

namespace deltafin {

// Keeps a Mac from idle sleep while this object lives. The display still sleeps, and so does the
// Mac when its lid is closed. Does nothing where `caffeinate` is absent.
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
