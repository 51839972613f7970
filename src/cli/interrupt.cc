#include "cli/interrupt.h"

#include <csignal>

#include "base/interrupt.h"
#include "cli/commands.h"

namespace deltafin {

const Cancellation& CatchInterrupt() {
  WithdrawStop();
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { RequestStop(kExitInterrupted); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  return StopRequest();
}

void ReleaseInterrupt() {
  std::signal(SIGINT, SIG_DFL);
  WithdrawStop();
}

}  // namespace deltafin
