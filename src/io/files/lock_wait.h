#pragma once

#include "io/files/file.h"

namespace deltafin::io {

// Waits for flock's `operation`, and returns 0 or the errno value. A long wait is announced, and a
// request to stop then ends it with kCancelled, after which the file must be closed.
int AwaitLock(const File& file, int operation);

}  // namespace deltafin::io
