#pragma once

// Reader's private types. The reader's mutex guards every field, unless a comment says otherwise.

#include <algorithm>
#include <deque>
#include <thread>

#include "io/disk/block_buffer.h"
#include "io/reader/chunk.h"
#include "io/reader/reader.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::io {

struct Reader::Request {
  Request(Urgency first_urgency, Callback callback, size_t chunks)
      : urgency(first_urgency), done(std::move(callback)), open_chunks(chunks) {}

  // The threads that read its chunks look at these two without the mutex.
  std::atomic<Urgency> urgency;
  std::atomic<bool> is_cancelled = false;
  Callback done;
  size_t open_chunks;
  std::optional<double> in_demand_since_s;
  std::exception_ptr error;
};

// One read thread. The thread co-owns this, so an abandoned call keeps all that it uses alive.
struct Reader::Worker {
  bool IsBusy() const { return chunk || is_probing; }

  std::thread thread;
  std::optional<Chunk> chunk;  // The chunk in flight. Nobody changes it meanwhile.
  bool is_probing = false;
  size_t age_ticks = 0;
  uint64_t completed_before = 0;  // Drive::completed when this call began.
  // A race flag. If the worker clears it, the result is delivered; if the monitor does, never.
  std::atomic<bool> may_be_abandoned = false;

  // Only the worker's thread uses the fields below, without the mutex.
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

  std::filesystem::path folder;  // Where the drive was last found.
  size_t files = 0;
  size_t lost_files = 0;
  uint64_t completed = 0;  // Reads that have returned, well or not.
  size_t quiet_ticks = 0;  // Ticks since a read last returned.
  std::optional<Stall> stall;

  size_t unprobed_ticks = 0;
  bool wants_probe = false;
  bool is_state_suspect = false;  // Something contradicts the drive's state.
  std::optional<Chunk> retest;    // The read for which the drive was dropped.
  size_t times_failing = 0;
  std::vector<std::weak_ptr<Worker>> stuck_probes;
};

}  // namespace deltafin::io
