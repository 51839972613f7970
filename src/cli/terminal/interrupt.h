#pragma once

#include <optional>

#include "base/cancellation.h"

namespace deltafin::cli {

// From now on the first Ctrl-C sets the returned flag, and a second ends the process.
const Cancellation& CatchInterrupt();
// From now on the first Ctrl-C ends the process.
void ReleaseInterrupt();

// libedit catches even an ignored SIGHUP or SIGTERM. Its handler would end the read, or on another
// thread race with the editor and crash. Call this before any thread starts.
void BlockIgnoredTerminations();

// From now on SIGHUP, SIGTERM and SIGPIPE set CatchInterrupt's flag for good, and end stdin, which
// wakes the calling thread if it is reading there. A signal that is ignored, as under nohup, stays
// so. Call it on the main thread.
void CatchTermination();
// Once CatchTermination has caught a signal, the exit status that a shell reports for it.
std::optional<int> TerminationStatus();

}  // namespace deltafin::cli
