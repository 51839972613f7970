#pragma once

#include <spawn.h>

#include <vector>

namespace deltafin {

// Starts the program that the first argument names, with no environment, in a process group of its
// own, which signals to ours do not reach. Returns 0 if it cannot be started.
pid_t SpawnInOwnGroup(std::vector<const char*> arguments,
                      const posix_spawn_file_actions_t* actions = nullptr);

}  // namespace deltafin
