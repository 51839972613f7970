#include "base/system/keep_awake.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string>

#include "base/system/spawn.h"

namespace deltafin {

KeepAwake::KeepAwake(const char* caffeinate) {
  if (access(caffeinate, X_OK) != 0) return;
  // With -w, caffeinate ends when this process does, also if it is killed.
  const std::string process = std::to_string(getpid());
  // A process group of its own lets caffeinate outlive a Ctrl-C that we catch.
  child_ = SpawnInOwnGroup({caffeinate, "-i", "-w", process.c_str()});
}

KeepAwake::~KeepAwake() {
  if (child_ == 0) return;
  kill(child_, SIGKILL);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) continue;
}

}  // namespace deltafin
