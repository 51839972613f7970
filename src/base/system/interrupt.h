#pragma once

// A process-wide request to stop, for code that waits far from the signal handler.

#include "base/cancellation.h"

namespace deltafin {

// Requests the stop, and is safe in a signal handler. If the process is stuck, the watchdog ends it
// with the `exit_status` of the first request.
void RequestStop(int exit_status);
void WithdrawStop();

const Cancellation& StopRequest();
int StopExitStatus();

}  // namespace deltafin
