#include "base/system/spawn.h"

namespace deltafin {

pid_t SpawnInOwnGroup(std::vector<const char*> arguments,
                      const posix_spawn_file_actions_t* actions) {
  arguments.push_back(nullptr);
  char* environment[] = {nullptr};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], actions, &attributes,
                                const_cast<char**>(arguments.data()), environment);
  posix_spawnattr_destroy(&attributes);
  return error == 0 ? child : 0;
}

}  // namespace deltafin
