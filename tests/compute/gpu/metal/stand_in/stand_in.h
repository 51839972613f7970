#pragma once

// A stand-in for Objective-C's runtime, Foundation and Metal, against which the host runs without a
// Mac. It executes the kernels' Metal source on a thread of its own, and aborts with a line that
// begins "Metal's rules:" if the host breaks one that Apple documents.
//
// It poses as an M1 on macOS 15. $DELTAFIN_STAND_IN, or PoseAs, changes that by a list of words:
//
//   no-gpu, unlisted   No device at all, or only a default device.
//   intel, macos-14    An unsupported GPU, or no residency sets.
//   working-set=MIB    The recommended working set, 64 GiB by default. A buffer may take half.
//   no-buffers         Refuses every buffer.
//   keeps-subnormals   Its arithmetic does not flush them.
//   rejects-NAME       That kernel does not compile.
//   crowded-NAME       That kernel allows only 64 threads in a threadgroup.
//   skips-NAME         That kernel does nothing.
//   kills=N            The command buffer with the Nth kernel from now fails, and never signals.
//   faults=N           Likewise, but it signals before its status tells.
//   hangs=N            It never ends. Timeouts then pass at once.

#include <cstddef>
#include <string>

namespace deltafin::metal::stand_in {

void PoseAs(const std::string& words);

// Objects that have been made and not yet freed, other than devices.
size_t CountLiveObjects();

struct MemoryUse {
  size_t buffers = 0;
  size_t buffers_made = 0;
  size_t resident_bytes = 0;
  size_t peak_resident_bytes = 0;  // This and buffers_made count from the last PoseAs.
};
MemoryUse MeasureMemory();

}  // namespace deltafin::metal::stand_in
