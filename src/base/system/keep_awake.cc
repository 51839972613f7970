#include "base/system/keep_awake.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string>

namespace deltafin {

KeepAwake::KeepAwake(const char* caffeinate) {
  if (access(caffeinate, X_OK) != 0) return;
  // With -w, caffeinate ends when this process does, also if it is killed.
  const std::string process = std::to_string(getpid());
  const char* arguments[] = {caffeinate, "-i", "-w", process.c_str(), nullptr};
  char* environment[] = {nullptr};
  // A process group of its own lets caffeinate outlive a Ctrl-C that we catch.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  if (posix_spawn(&child_, caffeinate, nullptr, &attributes, const_cast<char**>(arguments),
                  environment) != 0) {
    child_ = 0;
  }
  posix_spawnattr_destroy(&attributes);
}

KeepAwake::~KeepAwake() {
  if (child_ == 0) return;
  kill(child_, SIGKILL);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) continue;
}

}  // namespace deltafin
