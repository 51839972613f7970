#pragma once

// What reader.cc and reader_monitor.cc share. All is under the reader's mutex unless it says so.

#include <algorithm>
#include <deque>
#include <thread>

#include "io/disk/block_buffer.h"
#include "io/reader/chunk.h"
#include "io/reader/reader.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::io {

struct Reader::Request {
  Urgency urgency = Urgency::kNeeded;
  Callback done;
  size_t open_pieces = 0;
  std::optional<double> in_demand_since_s;
  std::exception_ptr error;
};

// Its thread shares it, so that one that is abandoned keeps all that its call uses.
struct Reader::Worker {
  bool IsBusy() const { return chunk || is_probing; }

  std::thread thread;
  std::optional<Chunk> chunk;  // In flight. Nobody changes it meanwhile.
  bool is_probing = false;
  size_t age_ticks = 0;
  uint64_t landed_before = 0;  // The drive's count when it began.
  // Whoever clears it has decided: the worker that it delivers, or the monitor that it never will.
  std::atomic<bool> may_be_abandoned = false;

  // Its thread's alone.
  std::shared_ptr<Disk> disk;
  BlockBuffer bounce;
  std::string track;
};

struct Reader::Drive {
  bool IsBusy() const { return std::ranges::any_of(workers, &Worker::IsBusy); }

  std::vector<std::shared_ptr<Worker>> workers;
  size_t idle_threads = 0;
  std::deque<Chunk> handed_over;  // One for each idle thread that has been woken.
  std::condition_variable wake;
  uint64_t bytes = 0;

  std::filesystem::path folder;  // Where it was last found.
  size_t files = 0;
  size_t lost_files = 0;
  uint64_t landed = 0;     // Reads that have returned, well or not.
  size_t quiet_ticks = 0;  // Since the last of them.
  std::optional<Stall> stall;

  size_t unprobed_ticks = 0;
  bool wants_probe = false;
  bool has_news = false;       // A read's outcome does not fit its state.
  std::optional<Chunk> trial;  // The read for which it was dropped.
  size_t times_failing = 0;
  std::vector<std::weak_ptr<Worker>> stuck_probes;
};

}  // namespace deltafin::io
