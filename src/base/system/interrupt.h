#pragma once

// The wish that the whole process stop, for code that waits far below whoever hears the signal.

#include "base/cancellation.h"

namespace deltafin {

// Safe in a signal handler. If the process is stuck, the watchdog ends it with `exit_status`, that
// of the first request.
void RequestStop(int exit_status);
void WithdrawStop();

const Cancellation& StopRequest();
int StopExitStatus();

}  // namespace deltafin
